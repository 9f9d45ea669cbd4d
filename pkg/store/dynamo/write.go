package dynamo

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// write is one conditional update.
type write struct {
	table string
	key   key
	// set holds the attributes to write. A nil one is removed.
	set item
	// compute holds further assignments, and values what they and the condition refer to.
	compute   []string
	condition string
	values    item

	// nonce, unless empty, becomes the item's version, by which the write knows its own success
	// after a lost reply. The condition must fail once the write has been applied.
	nonce string
	// recognises, unless nil, knows the write's success from an item that has had other versions since.
	recognises func(item) bool

	// place, unless nil, picks the shard before each try; hot is told when a try was throttled.
	place func(*write)
	hot   func(error)
}

// notAgain is a condition for a write whose other conditions still hold after it is applied.
const notAgain = "(attribute_not_exists(v) OR (v <> :v AND u <> :v))"

// atVersion makes w apply only if the item is as it was read, which may be absent.
func (w *write) atVersion(read item) {
	if read == nil {
		w.condition = "attribute_not_exists(p)"
		return
	}
	if w.values == nil {
		w.values = item{}
	}
	w.condition, w.values[":seen"] = "v = :seen", read[attrVersion]
}

// atVersionAndExpiry is atVersion for an item that exists, and whose expiry must not have changed.
func (w *write) atVersionAndExpiry(read item) {
	w.atVersion(read)
	w.condition += " AND x = :expires"
	w.values[":expires"] = read[attrExpires]
}

// apply reports whether the write was applied, by this try or an earlier one.
func (s *Store) apply(ctx context.Context, w write) (bool, error) {
	_, applied, err := s.update(ctx, w, types.ReturnValueNone)
	return applied, err
}

// update is apply that can also return the item. After a lost reply, that may be a later version.
// If the write was not applied, it is the item that stood in the way, or nil if that is unknown.
func (s *Store) update(ctx context.Context, w write, want types.ReturnValue) (after item, applied bool, err error) {
	unsure, err := persist(ctx, func(ctx context.Context) error {
		if w.place != nil {
			w.place(&w)
		}
		out, err := s.client.UpdateItem(ctx, w.input(want))
		if err == nil {
			after = out.Attributes
		}
		return err
	}, w.hot)
	failed, lost := errors.AsType[*types.ConditionalCheckFailedException](err)
	if !lost {
		return after, err == nil, err
	}
	if !unsure || w.nonce == "" {
		return failed.Item, false, nil
	}
	after, err = s.get(ctx, w.table, w.key)
	return after, after.wroteBy(w.nonce) || w.recognises != nil && w.recognises(after), err
}

func (w *write) input(want types.ReturnValue) *dynamodb.UpdateItemInput {
	values := item{}
	maps.Copy(values, w.values)
	set := slices.Clone(w.compute)
	var remove []string
	for name, v := range w.set {
		if v == nil {
			remove = append(remove, name)
			continue
		}
		set = append(set, name+" = :"+name)
		values[":"+name] = v
	}
	if w.nonce != "" {
		if !w.set.has(attrPrevious) {
			set = append(set, "u = if_not_exists(v, :v)")
		}
		set = append(set, "v = :v")
		values[":v"] = blob(w.nonce)
	}
	in := &dynamodb.UpdateItemInput{
		TableName:                 &w.table,
		Key:                       w.key.item(),
		UpdateExpression:          aws.String(strings.TrimSpace(clause("SET", set) + clause("REMOVE", remove))),
		ExpressionAttributeValues: values,
		ReturnValues:              want,
	}
	if w.condition != "" {
		in.ConditionExpression = &w.condition
	}
	if want == types.ReturnValueAllNew {
		in.ReturnValuesOnConditionCheckFailure = types.ReturnValuesOnConditionCheckFailureAllOld // is not billed
	}
	return in
}

func clause(verb string, parts []string) string {
	if len(parts) == 0 {
		return ""
	}
	return verb + " " + strings.Join(parts, ", ") + " "
}
