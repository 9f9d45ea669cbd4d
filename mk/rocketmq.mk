# Generated protobuf code: the RocketMQ door's stubs, and a benchmark's.

ROCKETMQ_STUBS := pkg/api/rocketmq/rmqpb
ROCKETMQ_PROTOS := apache/rocketmq/v2/definition.proto apache/rocketmq/v2/service.proto
ROCKETMQ_GO_OPTIONS := module=github.com/kurir-mq/kurir $(ROCKETMQ_PROTOS:%=M%=github.com/kurir-mq/kurir/$(ROCKETMQ_STUBS))
ROCKETMQ_GENERATORS := \
	github.com/jhump/goprotoc/cmd/goprotoc@v0.5.0 \
	google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12 \
	google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2

.PHONY: protobuf-tools rocketmq-stubs codec-stubs

protobuf-tools:
	for tool in $(ROCKETMQ_GENERATORS); do GOBIN=$(TOOLS)/bin CGO_ENABLED=0 go install $$tool; done

codec-stubs: protobuf-tools ## Regenerate the protobuf code that the message codec is benchmarked against
	PATH="$(TOOLS)/bin:$$PATH" goprotoc -I pkg/lane/testdata --go_out=pkg/lane stored.proto
	mv pkg/lane/stored.pb.go pkg/lane/stored_pb_test.go

rocketmq-stubs: node-deps protobuf-tools ## Regenerate the RocketMQ stubs from the Node client's .proto files
	options=$$(echo $(ROCKETMQ_GO_OPTIONS) | tr ' ' ,); PATH="$(TOOLS)/bin:$$PATH" goprotoc \
		-I test/node_modules/rocketmq-client-nodejs/proto --go_out=$$options:. --go-grpc_out=$$options:. $(ROCKETMQ_PROTOS)
