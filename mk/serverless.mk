# The serverless deployment: checks of the template, and `sam local` over DynamoDB Local.

SAM_VERSION := 1.170.0
CFN_LINT_VERSION := 1.58.0
SAM := $(TOOLS)/sam/bin/sam
SAM_INSTALLED := $(TOOLS)/sam/installed-$(SAM_VERSION)-$(CFN_LINT_VERSION)
SAM_LOCAL := --docker-network kurir --add-host host.docker.internal:host-gateway \
	--env-vars infra/sam-env.json --parameter-overrides Front=HttpApi
FUNCTION ?= Api
EVENT ?= events/$(shell tr A-Z a-z <<<'$(FUNCTION)').json

.PHONY: sam-validate sam-build local local-dynamodb local-api local-push local-invoke

conformance-extra: sam-validate sam-build

sam-validate: $(SAM_INSTALLED) ## Lint template.yaml
	$(SAM) validate --lint

sam-build: $(SAM_INSTALLED) ## Build the Lambda functions into .aws-sam
	$(SAM) build

local: ## Run the whole stack under sam local, on 127.0.0.1:3000 (needs Docker)
	$(MAKE) --jobs=2 local-api local-push

local-dynamodb: ## Start DynamoDB Local (needs Docker)
	docker compose --file infra/compose.yaml up --detach
	curl --silent --output /dev/null --retry 60 --retry-delay 1 --retry-all-errors http://127.0.0.1:8000

# A warm container takes one request at a time, so a waiting receive would block the send that it waits for.
local-api: sam-build local-dynamodb ## Serve the api function on 127.0.0.1:3000 (needs Docker)
	$(SAM) local start-api $(SAM_LOCAL)

local-push: sam-build local-dynamodb ## Keep the push function running (needs Docker)
	while true; do $(SAM) local invoke Push --event infra/sam-push.json $(SAM_LOCAL); sleep 1; done

local-invoke: sam-build local-dynamodb ## Run FUNCTION=Api|Relay|Push|Sweep on its sample, or EVENT=file (needs Docker)
	$(SAM) local invoke $(FUNCTION) --event $(EVENT) $(SAM_LOCAL)

$(SAM_INSTALLED):
	python3 -m venv $(TOOLS)/sam
	$(TOOLS)/sam/bin/pip install --quiet --no-compile aws-sam-cli==$(SAM_VERSION) cfn-lint==$(CFN_LINT_VERSION)
	touch $@
