package dynamo

// ScalePartitions tells the store of a stand-in whose partitions take so many write units a second.
func (s *Store) ScalePartitions(writes float64) { s.partitionWrites = writes }
