AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: kurir, message queues and topic push on Lambda and DynamoDB

Parameters:
  Front:
    Type: String
    Description: FunctionUrl is free and holds 30 s long polls. Choose HttpApi if `kurir check` fails on it.
    Default: FunctionUrl
    AllowedValues: [FunctionUrl, HttpApi]
  AlarmEmail:
    Type: String
    Description: Address that alarms and events are mailed to, once it has confirmed. Empty for none.
    Default: ""
    AllowedPattern: ^$|^[^@\s]+@[^@\s]+$
  ApiConcurrency:
    Type: Number
    Description: >-
      Most requests served at once, waiting receivers included, so that they cannot starve pushes.
      It also caps requests a second at ten times itself, and the account's Lambda quota must exceed it by 100. 0 for no cap.
    Default: 0
    MinValue: 0
  AllowEndpoints:
    Type: String
    Description: Non-public networks that pushes may reach, as CIDRs separated by commas.
    Default: ""
  AllowSubscriberEndpoints:
    Type: String
    Description: The same for endpoints that subscribers choose, to which AllowEndpoints does not apply.
    Default: ""
  SubnetIds:
    Type: String
    Description: Private subnets to push from, separated by commas. Empty for no VPC.
    Default: ""
  SecurityGroupIds:
    Type: String
    Description: Security groups for those subnets, separated by commas.
    Default: ""
  SettingsSecretArn:
    Type: String
    Description: A secret with more KURIR_ variables as JSON, such as those for mail and SMS. Empty for none.
    Default: ""
    AllowedPattern: ^$|^arn:[^:]+:secretsmanager:\S+$
  AllowSns:
    Type: String
    Description: Let pushes go out through Amazon SNS, for SMS and mobile subscriptions.
    Default: "false"
    AllowedValues: ["true", "false"]
  PushArns:
    Type: String
    Description: Lambda functions and SQS queues that pushes may go to, as ARNs separated by commas. A * matches anything.
    Default: ""
    AllowedPattern: ^$|^arn:[^:,\s]+:(lambda|sqs):[^,\s]+(,arn:[^:,\s]+:(lambda|sqs):[^,\s]+)*$
  PointInTimeRecovery:
    Type: String
    Description: Keep 35 days of backups of the tables, billed by their size.
    Default: "false"
    AllowedValues: ["true", "false"]
  LogRetentionDays:
    Type: Number
    Default: 14
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365]
  Dashboard:
    Type: String
    Description: Make a CloudWatch dashboard. An account's first three are free.
    Default: "true"
    AllowedValues: ["true", "false"]

Rules:
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: Give SecurityGroupIds along with SubnetIds.

Conditions:
  UsesFunctionUrl: !Equals [!Ref Front, FunctionUrl]
  UsesHttpApi: !Equals [!Ref Front, HttpApi]
  CapsApi: !Not [!Equals [!Ref ApiConcurrency, "0"]]
  InVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
  HasSettings: !Not [!Equals [!Ref SettingsSecretArn, ""]]
  UsesSns: !Equals [!Ref AllowSns, "true"]
  PushesToArns: !Not [!Equals [!Ref PushArns, ""]]
  MailsAlarms: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref Dashboard, "true"]

Globals:
  Function:
    CodeUri: functions
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [arm64]
    LoggingConfig: { LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN }
    Environment:
      Variables:
        KURIR_TABLE_PREFIX: !Ref AWS::StackName
        KURIR_ALLOW_ENDPOINTS: !Ref AllowEndpoints
        KURIR_PUSH_ARNS: !Ref PushArns
        KURIR_ALLOW_SUBSCRIBER_ENDPOINTS: !Ref AllowSubscriberEndpoints
        # `sam local` fills in only the variables that are declared.
        KURIR_DYNAMODB_ENDPOINT: ""

Resources:
  # A test keeps the tables and the stream filters equal to those of pkg/store/dynamo.
  LanesTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-lanes
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: p, AttributeType: B }
        - { AttributeName: s, AttributeType: B }
        - { AttributeName: q, AttributeType: B }
        - { AttributeName: d, AttributeType: B }
      KeySchema:
        - { AttributeName: p, KeyType: HASH }
        - { AttributeName: s, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - { AttributeName: q, KeyType: HASH }
            - { AttributeName: d, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
      StreamSpecification: { StreamViewType: NEW_IMAGE }
      TimeToLiveSpecification: { AttributeName: z, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: !Ref PointInTimeRecovery }

  LogsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-logs
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: p, AttributeType: B }
        - { AttributeName: s, AttributeType: B }
      KeySchema:
        - { AttributeName: p, KeyType: HASH }
        - { AttributeName: s, KeyType: RANGE }
      StreamSpecification: { StreamViewType: NEW_IMAGE }
      TimeToLiveSpecification: { AttributeName: z, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: !Ref PointInTimeRecovery }

  DataTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-data
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: p, AttributeType: B }
        - { AttributeName: s, AttributeType: B }
      KeySchema:
        - { AttributeName: p, KeyType: HASH }
        - { AttributeName: s, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: z, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: !Ref PointInTimeRecovery }

  RootKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The root access key of ${AWS::StackName}
      GenerateSecretString:
        SecretStringTemplate: '{"KURIR_ACCESS_KEY_ID": "root"}'
        GenerateStringKey: KURIR_ACCESS_KEY_SECRET
        PasswordLength: 40
        ExcludePunctuation: true

  # Holds the stream batches that relay failed on, until sweep has had them relayed.
  FailedBatches:
    Type: AWS::S3::Bucket
    Properties:
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }

  # `sam local start-api` overlooks it unless it comes before the first function.
  Gateway:
    Type: AWS::ApiGatewayV2::Api
    Condition: UsesHttpApi
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP
      Target: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Api.Arn}/invocations

  Api:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-api
      Description: Serves the MNS API, the JSON API and the console
      Role: !GetAtt ApiRole.Arn
      MemorySize: 256
      Timeout: 40
      ReservedConcurrentExecutions: !If [CapsApi, !Ref ApiConcurrency, !Ref AWS::NoValue]
      Environment:
        Variables:
          KURIR_SECRETS: !Sub ${RootKey} ${SettingsSecretArn}
          # Only for `sam local`.
          KURIR_ACCESS_KEY_ID: ""
          KURIR_ACCESS_KEY_SECRET: ""

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-api
      RetentionInDays: !Ref LogRetentionDays

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt ApiLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:UpdateItem", "dynamodb:DeleteItem"]
                Resource:
                  - !GetAtt LanesTable.Arn
                  - !Sub ${LanesTable.Arn}/index/due
                  - !GetAtt LogsTable.Arn
                  - !GetAtt DataTable.Arn
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref RootKey, !If [HasSettings, !Ref SettingsSecretArn, !Ref AWS::NoValue]]

  # Both fronts are open to all: kurir authenticates each request itself.
  ApiUrl:
    Type: AWS::Lambda::Url
    Condition: UsesFunctionUrl
    Properties: { TargetFunctionArn: !GetAtt Api.Arn, AuthType: NONE }

  ApiUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesFunctionUrl
    Properties: { FunctionName: !Ref Api, Action: "lambda:InvokeFunctionUrl", Principal: "*", FunctionUrlAuthType: NONE }

  ApiUrlInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: UsesFunctionUrl
    Properties: { FunctionName: !Ref Api, Action: "lambda:InvokeFunction", Principal: "*", InvokedViaFunctionUrl: true }

  GatewayPermission:
    Type: AWS::Lambda::Permission
    Condition: UsesHttpApi
    Properties:
      FunctionName: !Ref Api
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Gateway}/*

  # Api refers to none of the other functions, so they can be told its address without a cycle.
  Relay:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-relay
      Description: Makes the first attempt at each push, and starts push when there is other work
      Role: !GetAtt RelayRole.Arn
      MemorySize: 512
      Timeout: 60
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables:
          KURIR_PUBLIC_URL: !If [UsesHttpApi, !GetAtt Gateway.ApiEndpoint, !GetAtt ApiUrl.FunctionUrl]
          KURIR_PUSH_FUNCTION: !Ref Push

  RelayLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-relay
      RetentionInDays: !Ref LogRetentionDays

  RelayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      ManagedPolicyArns:
        - !If [InVpc, !Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole", !Ref AWS::NoValue]
      Policies:
        - PolicyName: relay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt RelayLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:UpdateItem", "dynamodb:DeleteItem"]
                Resource:
                  - !GetAtt LanesTable.Arn
                  - !Sub ${LanesTable.Arn}/index/due
                  - !GetAtt LogsTable.Arn
                  - !GetAtt DataTable.Arn
              - Effect: Allow
                Action: ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"]
                Resource:
                  - !GetAtt LanesTable.StreamArn
                  - !GetAtt LogsTable.StreamArn
              - Effect: Allow
                Action: ["dynamodb:ListStreams"]
                Resource: "*" # It takes no resource.
              - Effect: Allow
                Action: ["s3:ListBucket", "s3:PutObject"]
                Resource:
                  - !GetAtt FailedBatches.Arn
                  - !Sub ${FailedBatches.Arn}/*
              - Effect: Allow
                Action: ["lambda:InvokeFunction"]
                Resource: !GetAtt Push.Arn

  # Published messages that list pushes.
  Publishes:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Relay
      EventSourceArn: !GetAtt LogsTable.StreamArn
      FilterCriteria:
        Filters:
          - Pattern: '{"dynamodb":{"NewImage":{"e":{"B":[{"exists":true}]}}}}'
      StartingPosition: TRIM_HORIZON
      BatchSize: 100
      ParallelizationFactor: 4
      FunctionResponseTypes: [ReportBatchItemFailures]
      MaximumRetryAttempts: 3
      MaximumRecordAgeInSeconds: 3600
      BisectBatchOnFunctionError: true
      DestinationConfig: { OnFailure: { Destination: !GetAtt FailedBatches.Arn } }

  # New work on the agenda. These records only save time: sweep finds the work without them.
  ArmedTasks:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Relay
      EventSourceArn: !GetAtt LanesTable.StreamArn
      FilterCriteria:
        Filters:
          - Pattern: '{"dynamodb":{"NewImage":{"w":{"S":["00000000000000000000000000000001"]}}}}'
      StartingPosition: TRIM_HORIZON
      BatchSize: 1000
      ParallelizationFactor: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      MaximumRetryAttempts: 3
      MaximumRecordAgeInSeconds: 120

  Push:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-push
      Description: Pushes retries, delayed and ordered messages and backlogs, and runs long jobs
      Role: !GetAtt PushRole.Arn
      MemorySize: 256
      Timeout: 900
      # It starts its own successor when it runs out of time.
      RecursiveLoop: Allow
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables:
          KURIR_PUBLIC_URL: !If [UsesHttpApi, !GetAtt Gateway.ApiEndpoint, !GetAtt ApiUrl.FunctionUrl]
          KURIR_PUSH_FUNCTION: !Sub ${AWS::StackName}-push
          KURIR_SECRETS: !Ref SettingsSecretArn
          KURIR_ALARM_TOPIC: !If [MailsAlarms, !Ref AlarmTopic, ""]

  PushLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-push
      RetentionInDays: !Ref LogRetentionDays

  PushRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      ManagedPolicyArns:
        - !If [InVpc, !Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole", !Ref AWS::NoValue]
      Policies:
        - PolicyName: push
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt PushLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:UpdateItem", "dynamodb:DeleteItem"]
                Resource:
                  - !GetAtt LanesTable.Arn
                  - !Sub ${LanesTable.Arn}/index/due
                  - !GetAtt LogsTable.Arn
                  - !GetAtt DataTable.Arn
              - Effect: Allow
                Action: ["lambda:InvokeFunction"]
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-push
              - !If
                - HasSettings
                - { Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref SettingsSecretArn }
                - !Ref AWS::NoValue
              - !If
                - PushesToArns
                - { Effect: Allow, Action: ["lambda:InvokeFunction", "sqs:SendMessage"], Resource: !Split [",", !Ref PushArns] }
                - !Ref AWS::NoValue
              - !If
                - MailsAlarms
                - { Effect: Allow, Action: "sns:Publish", Resource: !Ref AlarmTopic }
                - !Ref AWS::NoValue
              - !If
                - UsesSns
                # A phone number has no ARN to name.
                - { Effect: Allow, Action: ["sns:Publish", "sns:CreatePlatformEndpoint", "sns:SetEndpointAttributes"], Resource: "*" }
                - !Ref AWS::NoValue

  Sweep:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile, WorkingDirectory: . }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-sweep
      Description: Starts push for what comes due, and has failed stream batches relayed again
      Role: !GetAtt SweepRole.Arn
      MemorySize: 128
      Timeout: 280
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Environment:
        Variables:
          KURIR_PUSH_FUNCTION: !Ref Push
          KURIR_RELAY_FUNCTION: !Ref Relay
          KURIR_FAILED_BATCHES_BUCKET: !Ref FailedBatches
      Events:
        EveryMinute:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }

  SweepLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-sweep
      RetentionInDays: !Ref LogRetentionDays

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt SweepLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:UpdateItem", "dynamodb:DeleteItem"]
                Resource:
                  - !GetAtt LanesTable.Arn
                  - !Sub ${LanesTable.Arn}/index/due
                  - !GetAtt LogsTable.Arn
                  - !GetAtt DataTable.Arn
              - Effect: Allow
                Action: ["s3:ListBucket", "s3:GetObject", "s3:DeleteObject"]
                Resource:
                  - !GetAtt FailedBatches.Arn
                  - !Sub ${FailedBatches.Arn}/*
              - Effect: Allow
                Action: ["lambda:InvokeFunction"]
                Resource:
                  - !GetAtt Push.Arn
                  - !GetAtt Relay.Arn

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmMail:
    Type: AWS::SNS::Subscription
    Condition: MailsAlarms
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Messages became dead letters. The console shows where and why, and redrives them.
      Namespace: kurir
      MetricName: dead_letters
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  InternalErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Requests failed inside kurir. See the log of the api function.
      Namespace: kurir
      MetricName: internal_errors
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The api function cannot start, crashes or times out. See its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Api }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ApiThrottledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Requests were refused at the concurrency limit. Raise ApiConcurrency if it is set, or the account's Lambda quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref Api }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  RelayBehindAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: First attempts at pushes are over a minute late.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{ Name: FunctionName, Value: !Ref Relay }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 60000
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  PushErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The push function keeps failing, so retries are late. See its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Push }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SweepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweep function keeps failing, or a failed stream batch cannot be relayed. See its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Sweep }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  Overview:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Trouble", "stat": "Sum", "period": 60, "region": "${AWS::Region}", "metrics": [
            ["kurir", "dead_letters", "Stack", "${AWS::StackName}"],
            ["kurir", "events", "Stack", "${AWS::StackName}"],
            ["kurir", "messages_expired", "Stack", "${AWS::StackName}"],
            ["kurir", "breaker_trips", "Stack", "${AWS::StackName}"],
            ["kurir", "internal_errors", "Stack", "${AWS::StackName}"],
            ["kurir", "requests_refused", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Pushes", "stat": "Sum", "period": 60, "region": "${AWS::Region}", "metrics": [
            ["kurir", "messages_published", "Stack", "${AWS::StackName}"],
            ["kurir", "pushes_delivered", "Stack", "${AWS::StackName}"],
            ["kurir", "pushes_failed", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Queues", "stat": "Sum", "period": 60, "region": "${AWS::Region}", "metrics": [
            ["kurir", "messages_sent", "Stack", "${AWS::StackName}"],
            ["kurir", "messages_received", "Stack", "${AWS::StackName}"],
            ["kurir", "messages_acknowledged", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Push delay and latency, p99", "stat": "p99", "period": 60, "region": "${AWS::Region}", "metrics": [
            ["kurir", "push_lag", "Stack", "${AWS::StackName}"],
            ["kurir", "push_latency", "Stack", "${AWS::StackName}"],
            ["AWS/Lambda", "IteratorAge", "FunctionName", "${Relay}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Function errors and throttles", "stat": "Sum", "period": 60, "region": "${AWS::Region}", "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${Api}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Relay}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Push}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Sweep}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Api}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Table write units", "stat": "Sum", "period": 60, "region": "${AWS::Region}", "metrics": [
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${LanesTable}"],
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${LogsTable}"],
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${DataTable}"]]}}
        ]}

Outputs:
  Endpoint:
    Description: The endpoint for SDKs and for KURIR_ENDPOINT. The console is at /console/.
    Value: !If
      - UsesHttpApi
      - !GetAtt Gateway.ApiEndpoint
      # Without the final slash, which some SDKs would double.
      - !Join ["", ["https://", !Select [2, !Split ["/", !GetAtt ApiUrl.FunctionUrl]]]]
  RootKeyCommand:
    Description: Prints the root access key.
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${RootKey} --query SecretString --output text
  AlarmTopicArn:
    Description: The SNS topic that alarms go to.
    Value: !Ref AlarmTopic
