package serverless_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/app/serverless/emf"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/rig/cloudformation"
)

func evaluate(t *testing.T, parameters map[string]string) *cloudformation.Stack {
	t.Helper()
	stack, err := cloudformation.Load(filepath.Join(checkout.Root(), "template.yaml"), cloudformation.Deployment{
		StackName: "prod", Region: "eu-west-1", Account: "123456789012", URL: "https://example.com", Parameters: parameters,
	})
	require.NoError(t, err)
	return stack
}

func properties[T any](t *testing.T, r cloudformation.Resource) (v T) {
	t.Helper()
	require.NoError(t, r.Decode(&v))
	return v
}

func TestTemplateTablesAreTheStores(t *testing.T) {
	var tables []dynamo.Table
	for _, r := range evaluate(t, nil).OfType("AWS::DynamoDB::Table") {
		ttl := properties[dynamodb.UpdateTimeToLiveInput](t, r).TimeToLiveSpecification
		table := dynamo.Table{CreateTableInput: properties[dynamodb.CreateTableInput](t, r), TTLAttribute: *ttl.AttributeName}
		if table.StreamSpecification != nil {
			table.StreamSpecification.StreamEnabled = new(true)
		}
		assert.True(t, *ttl.Enabled)
		assert.Equal(t, "RetainExceptOnCreate", r.DeletionPolicy)
		tables = append(tables, table)
	}
	assert.ElementsMatch(t, dynamo.Tables("prod"), tables)
}

func TestTemplateFiltersAreTheStores(t *testing.T) {
	stack := evaluate(t, nil)
	for id, want := range map[string]string{"Publishes": dynamo.RelayFilter, "ArmedTasks": dynamo.ArmedFilter(agenda.Lane)} {
		filters := properties[struct {
			FilterCriteria struct{ Filters []struct{ Pattern string } }
		}](t, stack.Resources[id]).FilterCriteria.Filters
		require.Len(t, filters, 1)
		assert.JSONEq(t, want, filters[0].Pattern)
	}
}

func TestRolesAreNarrow(t *testing.T) {
	stack := evaluate(t, nil)
	for _, r := range stack.OfType("AWS::IAM::Role") {
		role := properties[cloudformation.Role](t, r)
		assert.Empty(t, r.Properties["ManagedPolicyArns"], r.LogicalID)
		assert.Equal(t, r.LogicalID == "ApiRole", role.Allows("secretsmanager:GetSecretValue", stack.Resources["RootKey"].ARN), r.LogicalID)
		assert.False(t, role.Allows("dynamodb:Scan", stack.Resources["LanesTable"].ARN), r.LogicalID)
		for _, statement := range role.Statements() {
			assert.NotContains(t, strings.Join(statement.Action, " "), "*", r.LogicalID)
			if statement.Action[0] != "dynamodb:ListStreams" {
				assert.NotContains(t, statement.Resource, "*", r.LogicalID)
			}
		}
	}
}

func TestParametersTakeEffect(t *testing.T) {
	plain := evaluate(t, nil).Resources
	assert.NotContains(t, plain["Push"].Properties, "VpcConfig")
	for id, r := range plain {
		assert.NotContains(t, r.Properties, "ReservedConcurrentExecutions", "a new account can reserve nothing for %s", id)
	}
	assert.NotContains(t, plain, "Gateway")

	changed := evaluate(t, map[string]string{
		"Front": "HttpApi", "ApiConcurrency": "50", "SubnetIds": "subnet-1,subnet-2", "SecurityGroupIds": "sg-1", "AlarmEmail": "ops@example.com",
	}).Resources
	for _, id := range []string{"Relay", "Push"} {
		assert.Equal(t, map[string]any{"SubnetIds": []string{"subnet-1", "subnet-2"}, "SecurityGroupIds": []string{"sg-1"}},
			changed[id].Properties["VpcConfig"])
	}
	assert.Contains(t, changed["Api"].Properties, "ReservedConcurrentExecutions")
	assert.NotContains(t, changed, "ApiUrl")
	assert.Contains(t, changed, "AlarmMail")
}

// sam deploy sends the parameters in samconfig.toml every time, and --guided saves them there.
func TestAPlainDeployKeepsTheStacksParameters(t *testing.T) {
	for file, saves := range map[string]string{
		"samconfig.toml": `(?m)^parameter_overrides`, "README.md": "deploy --guided", "docs/deploy.md": "&& sam deploy --guided",
	} {
		text, err := os.ReadFile(filepath.Join(checkout.Root(), file))
		require.NoError(t, err)
		assert.NotRegexp(t, saves, string(text), file)
	}
}

func TestEndpointHasNoFinalSlash(t *testing.T) {
	for _, front := range []string{"FunctionUrl", "HttpApi"} {
		assert.Equal(t, "https://example.com", evaluate(t, map[string]string{"Front": front}).Outputs["Endpoint"])
	}
}

func TestDashboardAndAlarmsShowWhatIsMeasured(t *testing.T) {
	var measured, charted []string
	for _, counter := range metric.Counters {
		measured = append(measured, string(counter))
	}
	for _, timer := range metric.Timers {
		measured = append(measured, string(timer))
	}
	stack := evaluate(t, nil)
	var dashboard struct {
		Widgets []struct{ Properties struct{ Metrics [][]string } }
	}
	require.NoError(t, json.Unmarshal([]byte(stack.Resources["Overview"].Properties["DashboardBody"].(string)), &dashboard))
	for _, widget := range dashboard.Widgets {
		for _, series := range widget.Properties.Metrics {
			if series[0] == emf.Namespace {
				assert.Equal(t, []string{emf.Dimension, "prod"}, series[2:])
				charted = append(charted, series[1])
			}
		}
	}
	assert.ElementsMatch(t, measured, charted)
	for _, alarm := range stack.OfType("AWS::CloudWatch::Alarm") {
		if alarm.Properties["Namespace"] != "AWS/Lambda" {
			assert.Equal(t, emf.Namespace, alarm.Properties["Namespace"])
			assert.Contains(t, measured, alarm.Properties["MetricName"])
		}
	}
}
