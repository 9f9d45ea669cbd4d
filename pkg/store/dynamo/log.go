package dynamo

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// MaxLogCount is where CountLog stops. It reads whole entries, so it stops sooner than Count.
const MaxLogCount = 2000

func logKey(log model.ID, shard int, id model.ID) key {
	return key{kindLog + shardKey(log, "", shard), raw(id)}
}

// logHome is where an entry goes while its log has so many shards.
func logHome(log model.ID, shards int, id model.ID) key {
	return logKey(log, int(crc32.ChecksumIEEE(id[:])%maxShards)%shards, id)
}

// logLineKey finds the second copy of a keyed entry, which is read by offset.
func logLineKey(log model.ID, ref store.Ref) key {
	return key{kindLogLine + raw(log) + ref.Key, position(ref.Offset, ref.ID)}
}

func (s *Store) appendToLogs(ctx context.Context, now time.Time, items []store.Item, payloads []item) error {
	// The entries of one key are written one by one, so that neither a reader nor the relay skips one.
	groups := groupBy(len(items), func(i int) string {
		if items[i].Key != "" {
			return kindLogLine + items[i].Key
		}
		return kindLog + raw(items[i].ID)
	})
	return each(len(groups), func(g int) error {
		for _, i := range groups[g] {
			if items[i].Log == nil {
				continue
			}
			if err := s.appendToLog(ctx, now, &items[i], payloads[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) appendToLog(ctx context.Context, now time.Time, it *store.Item, payload item) error {
	log := it.Log.Log
	w := write{
		table: s.tables.logs,
		set: item{
			attrExpires: millis(it.Log.Expires), attrTTL: removeAfter(it.Log.Expires),
			attrRelay: blob(it.Log.Relay), attrKey: blob(it.Key), attrNumber: nil, attrRelayed: nil, attrRepeat: nil,
		},
		condition: "attribute_not_exists(p) OR (x <= :now AND (attribute_not_exists(r) OR r <= :now))",
		values:    item{":now": millis(now)},
	}
	maps.Copy(w.set, payload)
	if it.Offset != 0 {
		w.set[attrNumber] = number(it.Offset)
	}
	if it.Key != "" {
		byOffset := w
		byOffset.table, byOffset.key = s.tables.data, logLineKey(log, store.Ref{ID: it.ID, Key: it.Key, Offset: it.Offset})
		if _, err := s.apply(ctx, byOffset); err != nil {
			return err
		}
	}
	m := s.memos.of(log)
	if !it.RepeatUntil.IsZero() {
		if logged, err := s.loggedBeforeGrowth(ctx, now, m, it.ID); logged || err != nil {
			return err
		}
	}
	s.spread(ctx, &w, m, hotTable, func(w *write) int {
		shards := m.knownShape().shards
		w.key = logHome(log, shards, it.ID)
		return shards
	})
	_, err := s.apply(ctx, w)
	return err
}

// loggedBeforeGrowth looks for an entry where a writer that knew of fewer shards would have put it.
func (s *Store) loggedBeforeGrowth(ctx context.Context, now time.Time, m *memo, id model.ID) (bool, error) {
	stored, err := s.loadShape(ctx, m)
	if err != nil {
		return false, err
	}
	copies, err := s.logCopies(ctx, now, m.id, stored.shards/2, id)
	return len(copies) > 0, err
}

// logCopies returns the items, from the homes of up to so many shards, that hold an ID or guard
// against its return. Their order is always the same.
func (s *Store) logCopies(ctx context.Context, now time.Time, log model.ID, most int, id model.ID) (copies []item, err error) {
	var homes []key
	for shards := 1; shards <= most; shards *= 2 {
		homes = append(homes, logHome(log, shards, id))
	}
	found, err := s.getAll(ctx, s.tables.logs, homes, latest)
	for _, home := range slices.Compact(homes) {
		if it := found[home]; it != nil && (!it.expired(now) || !reached(it.time(attrRepeat), now)) {
			copies = append(copies, it)
		}
	}
	return copies, err
}

// RemoveFromLog implements store.Logs. What stays looks expired, and guards against repeats.
func (s *Store) RemoveFromLog(ctx context.Context, now time.Time, log model.ID, ref store.Ref) (removed bool, err error) {
	stored, err := s.loadShape(ctx, s.memos.of(log))
	if err != nil {
		return false, err
	}
	copies, err := s.logCopies(ctx, now, log, stored.shards, ref.ID)
	if err != nil || len(copies) == 0 {
		return false, err
	}
	remove := func(table string, k key) (bool, error) {
		return s.apply(ctx, write{
			table: table, key: k, nonce: newNonce(), compute: []string{"r = x"},
			set:       item{attrExpires: number(0), attrBytes: nil, attrBody: nil, attrSize: nil, attrRelay: nil, attrRelayed: nil},
			condition: "x > :now", values: item{":now": millis(now)},
		})
	}
	if logged := copies[0].logRef(); logged.Key != "" {
		_, err = remove(s.tables.data, logLineKey(log, logged))
	}
	// The last copy decides, so a call that failed on the way can be repeated.
	for i := 0; i < len(copies) && err == nil; i++ {
		removed, err = remove(s.tables.logs, copies[i].key())
	}
	return removed && err == nil, err
}

func (it item) logRef() store.Ref {
	sort := it.string(attrSort)
	return store.Ref{ID: idAt(sort, len(sort)-idSize), Key: it.string(attrKey), Offset: it.int(attrNumber)}
}

func (it item) logEntry(payload []byte) store.LogEntry {
	return store.LogEntry{
		Ref: it.logRef(), Expires: it.time(attrExpires), Payload: payload,
		Relay: slices.Concat(it.bytes(attrRelay), it.bytes(attrRelayed)),
	}
}

// logSpans covers every shard of a log. An entry that was retried as the log grew may be in two.
func (s *Store) logSpans(ctx context.Context, log model.ID, from, to string) ([]*span, error) {
	stored, err := s.loadShape(ctx, s.memos.of(log))
	spans := make([]*span, stored.shards)
	for shard := range spans {
		spans[shard] = &span{table: s.tables.logs, partition: logKey(log, shard, log).partition, from: from, to: to}
	}
	return spans, err
}

func (s *Store) spansToRead(ctx context.Context, read store.LogRead) (spans []*span, cursorKind string, err error) {
	if read.Key != "" {
		from, err := decodeCursor(read.Cursor, logLineCursor, positionSize+1)
		first := logLineKey(read.Log, store.Ref{Key: read.Key, Offset: max(read.FromOffset, 0)})
		return []*span{{table: s.tables.data, partition: first.partition, from: max(from, first.sort), to: pastAll}}, logLineCursor, err
	}
	from, err := decodeCursor(read.Cursor, logCursor, idSize+1)
	if err != nil {
		return nil, "", err
	}
	// The time alone sorts before every ID that has it.
	spans, err = s.logSpans(ctx, read.Log, max(from, packTime(read.From)), packTime(read.To))
	return spans, logCursor, err
}

// ReadLog implements store.Logs.
func (s *Store) ReadLog(ctx context.Context, now time.Time, read store.LogRead) ([]store.LogEntry, string, error) {
	_, entries, next, err := s.readLog(ctx, now, read)
	return entries, next, err
}

// readLog also returns the entries' items.
func (s *Store) readLog(ctx context.Context, now time.Time, read store.LogRead) (chosen []item, entries []store.LogEntry, next string, err error) {
	spans, cursorKind, err := s.spansToRead(ctx, read)
	if err != nil {
		return nil, nil, "", err
	}
	room := budget{entries: read.Limit, maxBytes: read.MaxBytes}
	next, err = s.page(ctx, spans, &room, func(items []item) (used int, err error) {
		for _, it := range items {
			if !it.expired(now) {
				if !room.admit(it.payloadSize()) {
					break
				}
				chosen = append(chosen, it)
			}
			used++
		}
		return used, nil
	})
	if err != nil {
		return nil, nil, "", err
	}
	entries = make([]store.LogEntry, len(chosen))
	err = each(len(chosen), func(i int) error {
		payload, err := s.payloadOrNone(ctx, chosen[i])
		entries[i] = chosen[i].logEntry(payload)
		return err
	})
	if err != nil {
		return nil, nil, "", err
	}
	return chosen, entries, encodeCursor(cursorKind, next), nil
}

// CountLog implements store.Logs. It stops at MaxLogCount.
func (s *Store) CountLog(ctx context.Context, now time.Time, log model.ID) (model.Counts, error) {
	spans, err := s.logSpans(ctx, log, "", pastAll)
	if err != nil {
		return model.Counts{}, err
	}
	var counts model.Counts
	ids := map[model.ID]bool{}
	counts.Capped, err = s.tally(ctx, spans, MaxLogCount, func(it item) bool {
		if id := idAt(it.string(attrSort), 0); !it.expired(now) && !ids[id] {
			if len(ids) == MaxLogCount {
				return false
			}
			ids[id] = true
			counts.Active++
			noteOldest(&counts, id.Time())
		}
		return true
	})
	return counts, err
}
