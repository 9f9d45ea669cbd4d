package lambdatest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/rig/cloudformation"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

var binaries = sync.OnceValues(func() (string, error) { return checkout.Build("./functions/...") })

const loopback = "127.0.0.0/8"

func (s *Stack) deploy() (err error) {
	parameters := map[string]string{"AllowEndpoints": loopback}
	if s.options.Local {
		parameters["Front"] = "HttpApi"
	}
	if s.options.Settings != "" {
		const arn = "arn:aws:secretsmanager:" + dynamotest.Region + ":" + dynamotest.Account + ":secret:settings"
		parameters["SettingsSecretArn"], s.secrets[arn] = arn, s.options.Settings
	}
	maps.Copy(parameters, s.options.Parameters)
	s.Template, err = cloudformation.Load(filepath.Join(checkout.Root(), "template.yaml"), cloudformation.Deployment{
		StackName: s.DB.Prefix, Region: dynamotest.Region, Account: dynamotest.Account, URL: s.URL, Parameters: parameters,
	})
	if err != nil {
		return err
	}
	if s.options.Local {
		err = s.deployLocally()
	} else {
		err = s.createResources()
	}
	s.API, s.Relay, s.Push, s.Sweep = s.functions["api"], s.functions["relay"], s.functions["push"], s.functions["sweep"]
	return err
}

// createResources makes each kind of resource after those that it needs.
func (s *Stack) createResources() error {
	for _, step := range []struct {
		resourceType string
		create       func(cloudformation.Resource) error
	}{
		{"AWS::DynamoDB::Table", s.createTable},
		{"AWS::SecretsManager::Secret", s.createSecret},
		{cloudformation.Function, s.createFunction},
		{"AWS::Lambda::EventSourceMapping", s.createMapping},
	} {
		for _, r := range s.Template.OfType(step.resourceType) {
			if err := step.create(r); err != nil {
				return fmt.Errorf("%s: %w", r.LogicalID, err)
			}
		}
	}
	return nil
}

type tableSettings struct {
	TableName           string
	KeySchema           []struct{ AttributeName string }
	StreamSpecification struct{ StreamViewType string }
}

func (s *Stack) createTable(r cloudformation.Resource) error {
	var table dynamodb.CreateTableInput
	var ttl dynamodb.UpdateTimeToLiveInput
	if err := errors.Join(r.Decode(&table), r.Decode(&ttl)); err != nil {
		return err
	}
	if table.StreamSpecification != nil {
		table.StreamSpecification.StreamEnabled = new(true)
	}
	_, err := s.DB.Client.CreateTable(s.ctx, &table)
	if err == nil && ttl.TimeToLiveSpecification != nil {
		_, err = s.DB.Client.UpdateTimeToLive(s.ctx, &ttl)
	}
	return err
}

func (s *Stack) createSecret(r cloudformation.Resource) error {
	var secret struct {
		GenerateSecretString struct{ SecretStringTemplate, GenerateStringKey string }
	}
	var fields map[string]string
	err := r.Decode(&secret)
	if err = errors.Join(err, json.Unmarshal([]byte(secret.GenerateSecretString.SecretStringTemplate), &fields)); err != nil {
		return err
	}
	fields[secret.GenerateSecretString.GenerateStringKey] = rand.Text()
	s.secrets[r.ARN] = string(encode(fields))
	s.AccessKeyID, s.AccessKeySecret = fields["KURIR_ACCESS_KEY_ID"], fields["KURIR_ACCESS_KEY_SECRET"]
	return nil
}

func (s *Stack) createFunction(r cloudformation.Resource) error {
	dir, err := binaries()
	if err != nil {
		return err
	}
	name := strings.ToLower(r.LogicalID)
	f := &Function{
		Name: name, Binary: filepath.Join(dir, name),
		stack: s, deployed: r.Name, arn: r.ARN, instances: map[string]*instance{},
	}
	if err := r.Decode(&f.settings); err != nil {
		return err
	}
	f.Timeout = time.Duration(f.settings.Timeout) * time.Second
	if timeout, ok := s.options.Timeouts[name]; ok {
		f.Timeout = timeout
	}
	f.settings.MemorySize = cmp.Or(s.options.MemorySizes[name], f.settings.MemorySize)
	s.functions[name] = f
	for _, event := range f.settings.Events {
		if event.Type != "Schedule" || event.Properties.Schedule != "rate(1 minute)" {
			return fmt.Errorf("the rig does not know the event %+v", event)
		}
		s.scheduled = append(s.scheduled, f)
	}
	for _, role := range s.Template.OfType("AWS::IAM::Role") {
		if role.ARN == f.settings.Role {
			return role.Decode(&f.role)
		}
	}
	return errors.New("its role is not in the template")
}

func (s *Stack) createMapping(r cloudformation.Resource) error {
	p := &pump{
		mappingSettings: mappingSettings{BatchSize: 100, ParallelizationFactor: 1, MaximumRetryAttempts: -1, MaximumRecordAgeInSeconds: -1},
		pause:           s.sleep,
	}
	if err := r.Decode(&p.mappingSettings); err != nil {
		return err
	}
	for _, table := range s.Template.OfType("AWS::DynamoDB::Table") {
		if strings.HasPrefix(p.EventSourceArn, table.ARN+"/stream/") {
			if err := table.Decode(&p.table); err != nil {
				return err
			}
		}
	}
	p.patterns = make([]any, len(p.FilterCriteria.Filters))
	for i, filter := range p.FilterCriteria.Filters {
		if err := json.Unmarshal([]byte(filter.Pattern), &p.patterns[i]); err != nil {
			return fmt.Errorf("filter %d: %w", i+1, err)
		}
	}
	f := s.functions[strings.TrimPrefix(p.FunctionName, s.DB.Prefix+"-")]
	if f == nil || p.table.StreamSpecification.StreamViewType == "" {
		return errors.New("its function or stream is not in the template")
	}
	for _, action := range []string{"DescribeStream", "GetRecords", "GetShardIterator"} {
		s.note(f, "dynamodb:"+action, p.EventSourceArn)
	}
	p.invoke = f.Invoke
	p.discard = func(event []byte, condition string) {
		s.sendToBucket(f, p.DestinationConfig.OnFailure.Destination, event, condition)
	}
	p.queues = make([][]record, p.ParallelizationFactor)
	for queue := range p.queues {
		s.background.Go(func() {
			p.run(queue, func() (stalled, duplicate bool) {
				faults := s.currentFaults()
				return faults.StreamStalled, s.strikes(faults.DuplicateBatch)
			})
		})
	}
	s.pumps = append(s.pumps, p)
	s.DB.Watch(p.add)
	return nil
}

// sendToBucket writes an invocation record as Lambda does for an S3 on-failure destination.
func (s *Stack) sendToBucket(f *Function, bucket string, event []byte, condition string) {
	now := time.Now().UTC()
	arn := bucket + "/aws/lambda/mapping/shardId-0/" + now.Format("2006/01/02/2006-01-02T15.04.05-") + rand.Text()
	s.note(f, "s3:ListBucket", bucket)
	s.note(f, "s3:PutObject", arn)
	s.mu.Lock()
	defer s.mu.Unlock()
	var payload any = string(event)
	if s.faults.PayloadAsObject {
		payload = json.RawMessage(event)
	}
	s.objects[arn] = encode(map[string]any{
		"version": "1.0", "timestamp": now, "payload": payload,
		"requestContext": map[string]string{"functionArn": f.arn, "condition": condition},
	})
}
