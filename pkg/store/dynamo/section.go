package dynamo

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

const (
	// sectionCount keeps a stored bookmark within one write unit.
	sectionCount      = 224
	sectionDigestSize = 4
	// familyKeys is how many of a set's keys decide its family.
	familyKeys = 8
)

// section holds the keys of a KeySet that hash to one number. What is known of its lines stays
// true in any set whose section has the same digest, so a change of a set leaves most of it known.
type section struct {
	keys   []string
	digest uint32
}

// sectionedSet is a KeySet as a bookmark sees it.
type sectionedSet struct {
	// family names the set by the keys with the lowest hashes, which a small change seldom touches.
	family   string
	sections [sectionCount]section
}

func hashKey(lineKey string) (sectionNumber int, hash uint32) {
	sum := sha256.Sum256([]byte(lineKey))
	return int(binary.BigEndian.Uint32(sum[:]) % sectionCount), binary.BigEndian.Uint32(sum[4:])
}

func newSectionedSet(keys []string) *sectionedSet {
	set, hashes := &sectionedSet{}, make([]uint32, len(keys))
	for i, lineKey := range keys {
		n, hash := hashKey(lineKey)
		set.sections[n].keys = append(set.sections[n].keys, lineKey)
		set.sections[n].digest += hash
		hashes[i] = hash
	}
	slices.Sort(hashes)
	var family []byte
	for _, hash := range hashes[:min(familyKeys, len(hashes))] {
		family = binary.BigEndian.AppendUint32(family, hash)
	}
	set.family = string(family)
	return set
}

// encode returns each section's digest, or zero for the given ones.
func (set *sectionedSet) encode(unknown []int) []byte {
	digests := make([]byte, sectionCount*sectionDigestSize)
	for n := range set.sections {
		if !slices.Contains(unknown, n) {
			binary.BigEndian.PutUint32(digests[n*sectionDigestSize:], set.sections[n].digest)
		}
	}
	return digests
}

// changedFrom returns the sections that have keys, and are not as encode gave them for some set.
// Their order is random, so that short-lived processes do not all favour the same keys.
func (set *sectionedSet) changedFrom(digests []byte) (changed []int) {
	for n, sec := range set.sections {
		was := binary.BigEndian.Uint32(digests[n*sectionDigestSize:])
		if len(sec.keys) > 0 && (was == 0 || was != sec.digest) {
			changed = slices.Insert(changed, random(len(changed)+1), n)
		}
	}
	return changed
}

func (set *sectionedSet) all() []int {
	return set.changedFrom(make([]byte, sectionCount*sectionDigestSize))
}

func (set *sectionedSet) keysOf(sections []int) (keys []string) {
	for _, n := range sections {
		keys = append(keys, set.sections[n].keys...)
	}
	return keys
}
