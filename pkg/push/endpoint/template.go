package endpoint

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
)

// maxSMSLength is the most characters that carriers join into one message.
const maxSMSLength = 1600

var templateField = regexp.MustCompile(`\$\{([\pL\pN_.-]+)\}`)

// CheckTemplate reports what is wrong with the text of an SMS template.
func CheckTemplate(text string) error {
	if strings.TrimSpace(text) == "" || !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxSMSLength {
		return model.Errorf(model.InvalidArgument, "a template must be UTF-8 text of 1 to %d characters", maxSMSLength)
	}
	if _, rest, found := strings.Cut(templateField.ReplaceAllString(text, " "), "${"); found {
		return model.Errorf(model.InvalidArgument, "%.32q does not start a field: write ${name}, with letters, digits and any of _.-", "${"+rest)
	}
	return nil
}

// fillTemplate replaces each field once, so that a value is never read as a field.
func fillTemplate(template *model.Template, values map[string]scalar) (string, error) {
	var missing []string
	text := templateField.ReplaceAllStringFunc(template.Text, func(field string) string {
		name := field[len("${") : len(field)-len("}")]
		value, found := values[name]
		if !found {
			missing = append(missing, name)
		}
		return string(value[:min(len(value), utf8.UTFMax*maxSMSLength+1)]) // already too long, if it is cut
	})
	if len(missing) > 0 {
		return "", unsendable("the SMS template %s needs the parameter %s, which SmsParams lacks", template.Name, strings.Join(missing, ", "))
	}
	return text, nil
}
