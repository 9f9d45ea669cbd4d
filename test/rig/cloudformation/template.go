// Package cloudformation evaluates a template as far as the tests need: parameters, conditions,
// SAM's function globals and the short forms of the intrinsic functions.
package cloudformation

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Function is the type of a SAM function.
const Function = "AWS::Serverless::Function"

// Deployment holds what a template does not say itself.
type Deployment struct {
	StackName, Region, Account string
	// Parameters override the template's defaults.
	Parameters map[string]string
	// URL is the address of the stack's Function URL or HTTP API.
	URL string
}

// Stack is an evaluated template, without the resources whose condition is false.
type Stack struct {
	Resources map[string]Resource
	Outputs   map[string]string
}

// Resource is one evaluated resource.
type Resource struct {
	LogicalID, Type, DeletionPolicy string
	// Name is what Ref returns.
	Name, ARN  string
	Properties map[string]any
}

// Decode fills a struct from the resource's properties.
func (r Resource) Decode(into any) error {
	data, err := json.Marshal(r.Properties)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// OfType returns the resources of one type, in order of logical id.
func (s *Stack) OfType(resourceType string) []Resource {
	var found []Resource
	for _, id := range slices.Sorted(maps.Keys(s.Resources)) {
		if s.Resources[id].Type == resourceType {
			found = append(found, s.Resources[id])
		}
	}
	return found
}

type template struct {
	Parameters map[string]struct {
		Type    string `yaml:"Type"`
		Default string `yaml:"Default"`
	} `yaml:"Parameters"`
	Conditions map[string]yaml.Node `yaml:"Conditions"`
	Globals    struct {
		Function yaml.Node `yaml:"Function"`
	} `yaml:"Globals"`
	Resources map[string]struct {
		Type           string               `yaml:"Type"`
		Condition      string               `yaml:"Condition"`
		DeletionPolicy string               `yaml:"DeletionPolicy"`
		Properties     map[string]yaml.Node `yaml:"Properties"`
	} `yaml:"Resources"`
	Outputs map[string]struct {
		Value yaml.Node `yaml:"Value"`
	} `yaml:"Outputs"`
}

type evaluator struct {
	template
	deployment Deployment
	err        error
}

// Load evaluates the template in a file.
func Load(path string, deployment Deployment) (*Stack, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	e := &evaluator{deployment: deployment}
	if err := yaml.Unmarshal(text, &e.template); err != nil {
		return nil, err
	}
	for name := range deployment.Parameters {
		if _, ok := e.Parameters[name]; !ok {
			e.fail("there is no parameter %s", name)
		}
	}
	stack := &Stack{Resources: map[string]Resource{}, Outputs: map[string]string{}}
	for id, r := range e.Resources {
		if !e.holds(r.Condition) {
			continue
		}
		properties := map[string]any{}
		for name, node := range r.Properties {
			if value := e.eval(&node); value != nil {
				properties[name] = value
			}
		}
		if r.Type == Function {
			properties = merge(e.eval(&e.Globals.Function), properties).(map[string]any)
		}
		stack.Resources[id] = Resource{id, r.Type, r.DeletionPolicy, e.name(id), e.arn(id), properties}
	}
	for name, output := range e.Outputs {
		stack.Outputs[name] = fmt.Sprint(e.eval(&output.Value))
	}
	return stack, e.err
}

func merge(global, own any) any {
	globals, ok := global.(map[string]any)
	owns, alsoMap := own.(map[string]any)
	if !ok || !alsoMap {
		return own
	}
	for name, value := range owns {
		globals[name] = merge(globals[name], value)
	}
	return globals
}

func (e *evaluator) fail(format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf(format, args...)
	}
}

func (e *evaluator) holds(condition string) bool {
	if condition == "" {
		return true
	}
	node := e.Conditions[condition]
	return e.eval(&node) == true
}

var variable = regexp.MustCompile(`\$\{[^}]+\}`)

// eval returns nil for AWS::NoValue.
func (e *evaluator) eval(node *yaml.Node) any {
	args := node.Content
	switch node.Tag {
	case "!Ref", "!GetAtt":
		return e.lookUp(node.Value)
	case "!Sub":
		return variable.ReplaceAllStringFunc(node.Value, func(v string) string { return fmt.Sprint(e.lookUp(v[2 : len(v)-1])) })
	case "!If":
		if e.holds(args[0].Value) {
			return e.eval(args[1])
		}
		return e.eval(args[2])
	case "!Equals":
		return fmt.Sprint(e.eval(args[0])) == fmt.Sprint(e.eval(args[1]))
	case "!Not":
		return e.eval(args[0]) == false
	case "!And":
		return !slices.ContainsFunc(args, func(arg *yaml.Node) bool { return e.eval(arg) == false })
	case "!Split":
		return strings.Split(fmt.Sprint(e.eval(args[1])), args[0].Value)
	case "!Select":
		return e.eval(args[1]).([]string)[e.eval(args[0]).(int)]
	case "!Join":
		var parts []string
		for _, part := range e.eval(args[1]).([]any) {
			parts = append(parts, fmt.Sprint(part))
		}
		return strings.Join(parts, args[0].Value)
	case "!!map":
		members := map[string]any{}
		for pair := range slices.Chunk(args, 2) {
			if value := e.eval(pair[1]); value != nil {
				members[pair[0].Value] = value
			}
		}
		return members
	case "!!seq":
		elements := []any{}
		for _, arg := range args {
			if value := e.eval(arg); value != nil {
				elements = append(elements, value)
			}
		}
		return elements
	case "!!str", "!!timestamp":
		return node.Value
	}
	var scalar any
	if err := node.Decode(&scalar); err != nil || !strings.HasPrefix(node.Tag, "!!") {
		e.fail("line %d: cannot evaluate %s", node.Line, node.Tag)
	}
	return scalar
}

func (e *evaluator) lookUp(reference string) any {
	if value, ok := map[string]any{
		"AWS::NoValue": nil, "AWS::Partition": "aws", "AWS::URLSuffix": "amazonaws.com",
		"AWS::StackName": e.deployment.StackName, "AWS::Region": e.deployment.Region, "AWS::AccountId": e.deployment.Account,
	}[reference]; ok {
		return value
	}
	if parameter, ok := e.Parameters[reference]; ok {
		value, given := e.deployment.Parameters[reference]
		if !given {
			value = parameter.Default
		}
		if parameter.Type == "Number" {
			return json.Number(value)
		}
		return value
	}
	id, attribute, _ := strings.Cut(reference, ".")
	if r, ok := e.Resources[id]; !ok || !e.holds(r.Condition) {
		e.fail("there is no %s", id)
		return nil
	}
	switch attribute {
	case "":
		return e.name(id)
	case "Arn":
		return e.arn(id)
	case "StreamArn":
		return e.arn(id) + "/stream/2020-01-01T00:00:00.000"
	case "FunctionUrl":
		return e.deployment.URL + "/"
	case "ApiEndpoint":
		return e.deployment.URL
	}
	e.fail("cannot evaluate %s", reference)
	return nil
}

// naming says how a type of resource is named, and how its ARN goes on from "arn:aws:".
var naming = map[string]struct{ property, arn string }{
	Function:                      {"FunctionName", "lambda:{region}:{account}:function:{name}"},
	"AWS::DynamoDB::Table":        {"TableName", "dynamodb:{region}:{account}:table/{name}"},
	"AWS::IAM::Role":              {"RoleName", "iam::{account}:role/{name}"},
	"AWS::Logs::LogGroup":         {"LogGroupName", "logs:{region}:{account}:log-group:{name}:*"},
	"AWS::S3::Bucket":             {"BucketName", "s3:::{name}"},
	"AWS::SNS::Topic":             {"TopicName", "sns:{region}:{account}:{name}"},
	"AWS::SecretsManager::Secret": {"Name", "secretsmanager:{region}:{account}:secret:{name}"},
}

func (e *evaluator) ownName(id string) string {
	r := e.Resources[id]
	if node, ok := r.Properties[naming[r.Type].property]; ok {
		return fmt.Sprint(e.eval(&node))
	}
	return strings.ToLower(e.deployment.StackName + "-" + id)
}

func (e *evaluator) name(id string) string {
	if kind := e.Resources[id].Type; kind == "AWS::SecretsManager::Secret" || kind == "AWS::SNS::Topic" {
		return e.arn(id)
	}
	return e.ownName(id)
}

func (e *evaluator) arn(id string) string {
	return "arn:aws:" + strings.NewReplacer(
		"{region}", e.deployment.Region, "{account}", e.deployment.Account, "{name}", e.ownName(id),
	).Replace(naming[e.Resources[id].Type].arn)
}
