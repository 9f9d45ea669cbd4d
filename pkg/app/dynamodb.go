package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kurir-mq/kurir/pkg/store/dynamo"
)

// dynamoConnections bounds the connections, since a Lambda function has 1,024 descriptors for these
// and its pushes. All are kept open: the SDK's ten would have most requests shake hands anew.
const dynamoConnections = 128

// DefaultAWS returns the region and credentials that AWS's own tools would use.
func DefaultAWS(ctx context.Context) (aws.Config, error) {
	cloud, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return cloud, fmt.Errorf("read the AWS configuration: %w", err)
	}
	return cloud, nil
}

// DynamoDB opens the DynamoDB store, with DefaultAWS. The store logs to slog's default logger.
func DynamoDB(ctx context.Context, settings Settings) (*dynamo.Store, error) {
	tables, err := DynamoDBConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	return dynamo.Open(ctx, tables)
}

// DynamoDBConfig says where DynamoDB finds its tables.
func DynamoDBConfig(ctx context.Context, settings Settings) (dynamo.Config, error) {
	cloud, err := DefaultAWS(ctx)
	if err != nil {
		return dynamo.Config{}, err
	}
	return DynamoDBConfigIn(cloud, settings)
}

// DynamoDBConfigIn is DynamoDBConfig for a host that has its own region and credentials.
func DynamoDBConfigIn(cloud aws.Config, settings Settings) (dynamo.Config, error) {
	endpoint := string(settings.DynamoDBEndpoint)
	if cloud.Region == "" && endpoint == "" {
		return dynamo.Config{}, errors.New("the DynamoDB store needs a region: set AWS_REGION")
	}
	client := dynamodb.NewFromConfig(cloud, func(options *dynamodb.Options) {
		if usual, buildable := options.HTTPClient.(*awshttp.BuildableClient); buildable {
			options.HTTPClient = usual.WithTransportOptions(func(t *http.Transport) {
				t.MaxConnsPerHost, t.MaxIdleConns, t.MaxIdleConnsPerHost = dynamoConnections, dynamoConnections, dynamoConnections
			})
		}
		if endpoint != "" {
			options.BaseEndpoint, options.Region = &endpoint, cmp.Or(options.Region, "us-east-1")
		}
	})
	return dynamo.Config{Client: client, TablePrefix: string(settings.TablePrefix), CreateTables: endpoint != ""}, nil
}
