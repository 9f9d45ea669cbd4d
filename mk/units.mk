# The DynamoDB and Lambda tables of `make bench`: rows that the tests log through test/rig/figures.

CROWD ?= 100000
UNITS_LOGS := bin/units-lambda.log bin/units-load.log bin/units-crowd.log
UNITS_LINE := | %-76s | %14s | %-18s | %6s | %-18s |\n

bin/units-lambda.log: UNITS_TESTS = ./test/serverless -run 'AQueuedMessage|PushedFirstTime|FunctionsAreSmall' -bench ColdStart -benchtime 5x -cycles 50
bin/units-load.log: UNITS_TESTS = ./pkg/store/dynamo -run 'RarelyCollide|SinglyBy32|OutgrowsOnePartition' -instances 32 -backlog 10000
bin/units-crowd.log: UNITS_TESTS = ./pkg/store/dynamo -run 'CostOfAClaimIgnores|ANewKeySet' -crowd $(CROWD)

units_table = printf '\n$(UNITS_LINE)' $(1) kurir Against Ratio Target; \
	printf '$(UNITS_LINE)' - - - - - | sed 's/ /-/g; s/-|/ |/g; s/|-/| /g'; \
	sed -n 's/.*: $(1) row: //p' $(UNITS_LOGS) | LC_ALL=C sort -V

.PHONY: bench-units $(UNITS_LOGS)

bench: bench-units

bench-units: $(UNITS_LOGS) ## Measure DynamoDB's units and Lambda's sizes and starts (CROWD=15000 is quicker)
	@$(call units_table,DynamoDB)
	@$(call units_table,Lambda)

$(UNITS_LOGS): node-deps
	@mkdir -p bin
	go test -v -count=1 -timeout 2h $(UNITS_TESTS) >$@ 2>&1 || { cat $@; exit 1; }
