package lambdatest

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"
)

// Notification is a message that SNS took.
type Notification struct {
	// To is a phone number, a device's token or a topic's ARN.
	To, Message string
}

// Notifications lists what SNS has taken, in order.
func (s *Stack) Notifications() []Notification {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.notifications)
}

// DisableDevice does what SNS does when a platform refuses a token.
func (s *Stack) DisableDevice(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disabledDevices[token] = true
}

// deviceSeparator stands between an application's ARN and a token, in the ARN of a device.
const deviceSeparator = "/device/"

func (s *Stack) serveSNS(w http.ResponseWriter, r *http.Request) (action, arn string) {
	action = r.PostFormValue("Action")
	device := cmp.Or(r.PostFormValue("TargetArn"), r.PostFormValue("EndpointArn"))
	arn = cmp.Or(device, r.PostFormValue("TopicArn"), r.PostFormValue("PlatformApplicationArn"))
	_, token, _ := strings.Cut(device, deviceSeparator)

	s.mu.Lock()
	defer s.mu.Unlock()
	var result string
	switch {
	case action == "CreatePlatformEndpoint":
		result = "<EndpointArn>" + html.EscapeString(arn+deviceSeparator+r.PostFormValue("Token")) + "</EndpointArn>"
	case action == "SetEndpointAttributes" && r.PostFormValue("Attributes.entry.1.key") == "Enabled":
		s.disabledDevices[token] = r.PostFormValue("Attributes.entry.1.value") != "true"
	case action == "Publish" && s.disabledDevices[token]:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, "<ErrorResponse><Error><Code>EndpointDisabled</Code><Message>Endpoint is disabled</Message></Error></ErrorResponse>")
		return "sns:" + action, arn
	case action == "Publish":
		s.notifications = append(s.notifications, Notification{cmp.Or(r.PostFormValue("PhoneNumber"), token, arn), r.PostFormValue("Message")})
	}
	fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
	return "sns:" + action, arn
}
