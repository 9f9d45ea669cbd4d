package model

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// CheckName checks the name of a queue, topic, subscription, group or template.
func CheckName(kind Kind, name string) error {
	if kind == TopicKind && name == EventsTopic {
		return nil
	}
	return checkName(string(kind), name, MaxNameLength, "-_%|")
}

// CheckLiteTopic checks the name of a Lite topic.
func CheckLiteTopic(name string) error {
	return checkName("Lite topic", name, MaxLiteTopicLength, "-_")
}

// CheckIdentity checks an account id or an access key id, both of which travel in headers.
func CheckIdentity(kind, id string) error { return checkName(kind, id, MaxIdentityLength, "-_") }

func checkName(kind, name string, maxLength int, punctuation string) error {
	if length := utf8.RuneCountInString(name); length == 0 || length > maxLength {
		return Errorf(InvalidName, "the %s name must have 1 to %d characters, not %d", kind, maxLength, length)
	}
	for _, c := range name {
		alphanumeric := c < utf8.RuneSelf && (unicode.IsLetter(c) || unicode.IsDigit(c))
		if !alphanumeric && !strings.ContainsRune(punctuation, c) {
			return Errorf(InvalidName, "the %s name %q holds %q: use A-Z, a-z, 0-9 and any of %s", kind, name, c, punctuation)
		}
	}
	return nil
}

// CheckLabel checks short free text, such as a tag or an order key, that may travel in a header.
func CheckLabel(field, text string) error {
	if len(text) > MaxKeyLength {
		return Errorf(InvalidArgument, "%s must be at most %d bytes, not %d", field, MaxKeyLength, len(text))
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return Errorf(InvalidArgument, "%s must be UTF-8 text without line breaks or other control characters", field)
	}
	return nil
}
