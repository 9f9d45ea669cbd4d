package lambdatest

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"

	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/rig/cloudformation"
)

// LocalSettings returns the variables of infra/sam-env.json.
func LocalSettings() (map[string]string, error) {
	text, err := os.ReadFile(filepath.Join(checkout.Root(), "infra", "sam-env.json"))
	if err != nil {
		return nil, err
	}
	var settings struct{ Parameters map[string]string }
	err = json.Unmarshal(text, &settings)
	return settings.Parameters, err
}

// deployLocally makes the functions alone, as sam local does. Its settings replace only the
// variables that a function declares.
func (s *Stack) deployLocally() error {
	settings, err := LocalSettings()
	if err != nil {
		return err
	}
	// These name addresses that only Docker has.
	settings["KURIR_DYNAMODB_ENDPOINT"], settings["KURIR_TABLE_PREFIX"] = s.DB.Endpoint, s.DB.Prefix
	settings["KURIR_PUBLIC_URL"], settings["KURIR_ALLOW_ENDPOINTS"] = s.URL, loopback
	s.AccessKeyID, s.AccessKeySecret = settings["KURIR_ACCESS_KEY_ID"], settings["KURIR_ACCESS_KEY_SECRET"]
	for _, r := range s.Template.OfType(cloudformation.Function) {
		if err := s.createFunction(r); err != nil {
			return err
		}
	}
	for _, f := range s.functions {
		variables := f.settings.Environment.Variables
		for name := range variables {
			if value, given := settings[name]; given {
				variables[name] = value
			}
		}
		variables["AWS_SAM_LOCAL"] = "true"
	}
	s.scheduled = nil
	return nil
}

// inFlaskCase spells header names as sam local start-api does, where AWS's fronts use lower case.
func inFlaskCase(headers map[string]string) map[string]string {
	spelled := map[string]string{}
	for name, value := range headers {
		spelled[http.CanonicalHeaderKey(name)] = value
	}
	return spelled
}
