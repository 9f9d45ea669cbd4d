.PHONY: bench-wide

bench-wide: node-deps ## Time every call, command and page, small and large (WIDEFLAGS='-only REGEXP -keep DIR')
	go test ./test/wide -run '^$$' -bench . -benchtime 1x -timeout 1h $(WIDEFLAGS)
