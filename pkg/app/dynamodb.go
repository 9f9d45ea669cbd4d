package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kurir-mq/kurir/pkg/store/dynamo"
)

// dynamoConnections bounds the connections, since a Lambda function has 1,024 descriptors for these
// and its pushes. All are kept open: the SDK's ten would have most requests shake hands anew.
const dynamoConnections = 128

// DynamoDB opens the DynamoDB store, with the region and credentials that AWS's own tools would
// use. The store logs to slog's default logger.
func DynamoDB(ctx context.Context, settings Settings) (*dynamo.Store, error) {
	tables, err := DynamoDBConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	return dynamo.Open(ctx, tables)
}

// DynamoDBConfig says where DynamoDB finds its tables.
func DynamoDBConfig(ctx context.Context, settings Settings) (dynamo.Config, error) {
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxConnsPerHost, t.MaxIdleConns, t.MaxIdleConnsPerHost = dynamoConnections, dynamoConnections, dynamoConnections
	})
	cloud, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport))
	if err != nil {
		return dynamo.Config{}, fmt.Errorf("read the AWS configuration: %w", err)
	}
	endpoint := string(settings.DynamoDBEndpoint)
	if cloud.Region == "" && endpoint == "" {
		return dynamo.Config{}, errors.New("the DynamoDB store needs a region: set AWS_REGION")
	}
	client := dynamodb.NewFromConfig(cloud, func(options *dynamodb.Options) {
		if endpoint != "" {
			options.BaseEndpoint, options.Region = &endpoint, cmp.Or(options.Region, "us-east-1")
		}
	})
	return dynamo.Config{Client: client, TablePrefix: string(settings.TablePrefix), CreateTables: endpoint != ""}, nil
}
