package transport

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Provider delivers mail, SMS or mobile pushes.
type Provider interface {
	// Send delivers one notice before ctx ends. It may be called concurrently. An error that is no
	// *Failure counts as Unavailable.
	Send(ctx context.Context, notice *Notice) error
}

// AddressChecker is a Provider that can tell at Subscribe that it will never reach an address.
type AddressChecker interface {
	CheckAddress(kind model.EndpointType, to string) error
}

// Notice is one message for one receiver. Its JSON form is what a Gateway is sent.
type Notice struct {
	// ID is the same each time this message is tried for this receiver.
	ID           string             `json:"id"`
	Type         model.EndpointType `json:"type"`
	Account      string             `json:"account"`
	Topic        string             `json:"topic"`
	Subscription string             `json:"subscription"`
	MessageID    string             `json:"messageId"`
	Tag          string             `json:"tag,omitempty"`
	// To is a mail address, a phone number or an AppKey.
	To string `json:"to"`
	// Title is a mail's subject or a mobile push's title, on one line.
	Title string `json:"title,omitempty"`
	Text  string `json:"text"`
	HTML  bool   `json:"html,omitempty"`
	// Sender is the name that an SMS is signed with.
	Sender string `json:"sender,omitempty"`
	// Target (such as DEVICE), TargetValue, DeviceType and PushType narrow a mobile push.
	Target      string `json:"target,omitempty"`
	TargetValue string `json:"targetValue,omitempty"`
	DeviceType  string `json:"deviceType,omitempty"`
	PushType    string `json:"pushType,omitempty"`
}

// AWS delivers to Lambda functions and SQS queues.
type AWS interface {
	// Reaches reports whether the operator has allowed an ARN.
	Reaches(arn string) bool
	// Invoke and Enqueue make one request, before ctx ends. Their errors are as those of Provider.Send.
	Invoke(ctx context.Context, parcel *Parcel) (Answer, error)
	Enqueue(ctx context.Context, parcel *Parcel) (Answer, error)
}

// Parcel is one message for a function or a queue.
type Parcel struct {
	ARN  string
	Body []byte
	// Facts describe the push. None is empty.
	Facts map[string]string
	// Group and ID are for a FIFO queue. ID is the same each time this push is tried.
	Group, ID string
}
