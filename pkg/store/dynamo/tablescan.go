package dynamo

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Only Dump and Load scan the tables. They are functions and not methods of Store, so that the
// linker leaves all of this out of the Lambda functions.

// scanPage bounds the memory of a page, each of whose items may be a pack of 50 entries.
const scanPage = 500

// scanTables shows use every item of every table, a page at a time. The data table comes first.
func scanTables(ctx context.Context, s *Store, use func(table string, page []item) error) error {
	for _, table := range []string{s.tables.data, s.tables.lanes, s.tables.logs} {
		in := dynamodb.ScanInput{TableName: &table, ConsistentRead: aws.Bool(true), Limit: aws.Int32(scanPage)}
		for more := true; more; more = len(in.ExclusiveStartKey) > 0 {
			var out *dynamodb.ScanOutput
			err := patiently(func() (err error) {
				out, err = call(ctx, s.client.Scan, &in)
				return err
			})
			if err != nil {
				return err
			}
			page := make([]item, len(out.Items))
			for i, it := range out.Items {
				page[i] = it
			}
			if err := use(table, page); err != nil {
				return err
			}
			in.ExclusiveStartKey = out.LastEvaluatedKey
		}
	}
	return nil
}

// patiently repeats a step for as long as DynamoDB takes to give a table more capacity, since
// giving up would waste all the steps before it. Each try waits for some seconds by itself.
func patiently(step func() error) (err error) {
	const tries = 400
	for range tries {
		if err = step(); model.CodeOf(err) != model.Busy {
			break
		}
	}
	return err
}

// fingerprint sums up the items of the tables, in any order. It keeps a sum for each stretch of
// TTLs, so that what TTL removes between two scans does not look like a change.
type fingerprint map[int64]uint64

const ttlStretch = 600 // seconds

var fingerprintSeed = maphash.MakeSeed()

func (f fingerprint) add(page []item) {
	type facts struct {
		key
		version, bump, expires, number string
	}
	for _, it := range page {
		// Every write that changes what an item means changes one of these.
		seen := facts{it.key(), it.string(attrVersion), it.string(attrBump), it.digits(attrExpires), it.digits(attrNumber)}
		f[it.int(attrTTL)/ttlStretch] += maphash.Comparable(fingerprintSeed, seen)
	}
}

// equal leaves out the items that TTL may have removed by now.
func (f fingerprint) equal(other fingerprint, now time.Time) bool {
	for _, either := range []fingerprint{f, other} {
		for stretch := range either {
			// An item's TTL is grace later than its expiry, which covers the rest of the stretch.
			lasts := stretch == 0 || stretch > now.Unix()/ttlStretch
			if lasts && f[stretch] != other[stretch] {
				return false
			}
		}
	}
	return true
}
