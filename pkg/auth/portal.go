package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// A portal link is a subscriber's key that has no secret yet. Using the link gives it one, and the
// catalog lets only one writer do that.
const (
	// LinkLife is how long a portal link can be used.
	LinkLife = 15 * time.Minute
	// VisitLife is how long its visitor then stays signed in.
	VisitLife = 12 * time.Hour

	visitorScope = "portal"
	// visitorPrefix has a character that no stored key's id can have.
	visitorPrefix = "portal:"
)

var errLinkSpent = model.Errorf(model.NotFound, "this link has expired or has been used; ask for a new one")

// Invite returns the token of a link that makes one visitor a subscriber of the topic, and when it expires.
func (k *Keys) Invite(ctx context.Context, who model.Caller, topic *model.Topic) (token string, expires time.Time, err error) {
	visitor := model.Caller{Account: who.Account, Role: model.Subscriber, Topic: topic.Name, TopicID: topic.ID}
	if err := cmp.Or(who.May(model.Manage, topic.Name), checkTopic(visitor)); err != nil {
		return "", expires, err
	}
	token, now := rand.Text(), k.now().UTC()
	visitor.KeyID, visitor.ExpiresAt = visitorID(token), now.Add(LinkLife).Truncate(time.Second)
	_, err = k.stored.Update(ctx, visitorScope, visitor.KeyID, func(*model.Key) (*model.Key, error) {
		return &model.Key{Caller: visitor, Created: now, Issuer: &who}, nil
	})
	return token, visitor.ExpiresAt, err
}

// CheckLink fails unless the link can still be used. It does not use it.
func (k *Keys) CheckLink(ctx context.Context, token string) error {
	key, err := k.stored.Latest(ctx, visitorScope, visitorID(token))
	if err != nil {
		return err
	}
	return k.checkUnused(ctx, key)
}

// UseLink returns the key of the link's visitor, with its secret. Only one call for a link succeeds.
func (k *Keys) UseLink(ctx context.Context, token string) (*model.Key, error) {
	return k.stored.Update(ctx, visitorScope, visitorID(token), func(key *model.Key) (*model.Key, error) {
		if err := k.checkUnused(ctx, key); err != nil {
			return nil, err
		}
		key.Secret, key.ExpiresAt = NewSecret(), k.now().Add(VisitLife).UTC()
		return key, nil
	})
}

func (k *Keys) checkUnused(ctx context.Context, key *model.Key) error {
	if key == nil || key.Secret != "" {
		return errLinkSpent
	}
	err := k.confirmVisitor(ctx, key)
	if model.CodeOf(err) == model.Unauthenticated {
		return errLinkSpent
	}
	return err
}

// findVisitor reads past the cache, which may hold the key as it was before its link was used.
func (k *Keys) findVisitor(ctx context.Context, id string) (*model.Key, error) {
	key, err := k.stored.Latest(ctx, visitorScope, id)
	if key == nil || key.Secret == "" {
		return nil, cmp.Or(err, errUnknown)
	}
	if err := k.confirmVisitor(ctx, key); err != nil {
		return nil, err
	}
	return key, nil
}

// confirmVisitor fails once the topic is gone, or the key that made the link is gone or could no longer make it.
func (k *Keys) confirmVisitor(ctx context.Context, visitor *model.Key) error {
	issuer, err := k.Find(ctx, visitor.Issuer.KeyID)
	if err == nil && (issuer.Serial != visitor.Issuer.Serial || issuer.May(model.Manage, visitor.Topic) != nil) {
		return errUnknown
	}
	return cmp.Or(err, k.confirmTopic(ctx, visitor))
}

// visitorID is a hash, so that a copy of the store holds no link that works.
func visitorID(token string) string {
	sum := sha256.Sum256([]byte(token))
	return visitorPrefix + hex.EncodeToString(sum[:16])
}
