# DynamoDB Local, for `make local`, `make local-invoke` and `kurir serve --store dynamodb`.
# It keeps its tables in memory.
name: kurir

services:
  dynamodb:
    image: amazon/dynamodb-local:2.6.1
    command: -jar DynamoDBLocal.jar -inMemory -sharedDb -disableTelemetry
    ports:
      - 127.0.0.1:8000:8000

networks:
  default:
    name: kurir
