ELASTICMQ := $(TOOLS)/elasticmq

.PHONY: bench bench-push bench-elasticmq

bench: build ## Measure kurir beside its peers (BENCHFLAGS=-help lists the choices)
	cd test/bench && go build -o $(CURDIR)/bin/ . ./peer
	cd test/bench && go test .
	bin/bench -kurir bin/kurir -peer bin/peer -dir bin $(if $(wildcard $(ELASTICMQ)/Peer.class),-elasticmq $(ELASTICMQ)) $(BENCHFLAGS)

bench-push: ## Measure pushes beside thousands of bad endpoints, and large fan-outs
	$(MAKE) bench BENCHFLAGS='-rows hanging,crowd,envelopes $(BENCHFLAGS)'
	go test ./pkg/push -count 1 -v -run 'Outage|BehindBadOnes' -bad-messages 30000

bench-elasticmq: ## Install ElasticMQ, which make bench then measures too (needs Java and Maven)
	mvn --batch-mode --quiet --file test/bench/elasticmq/pom.xml -Dmaven.repo.local=$(TOOLS)/maven $(MAVEN_COPY) \
		-DoutputDirectory=$(ELASTICMQ) -DmarkersDirectory=$(ELASTICMQ)
	$(JAVAC) -cp '$(ELASTICMQ)/*' -d $(ELASTICMQ) test/bench/elasticmq/Peer.java
