package endpoint

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// CertificatePath is where certificates must be served. A name without slashes follows it.
const CertificatePath = "/certificates/"

const (
	keyBits          = 2048
	certificateYears = 100
)

// signingKey is an account's current RSA key. The JSON tags here are the stored format.
type signingKey struct {
	Certificate string `json:"certificate"`
	PKCS1       []byte `json:"pkcs1"`

	parse   sync.Once
	private *rsa.PrivateKey
	err     error
}

type certificate struct {
	PEM string `json:"pem"`
}

// keyring makes and keeps the keys of the MNS signing scheme.
type keyring struct {
	keys         *catalog.Table[signingKey]
	certificates *catalog.Table[certificate]
	now          func() time.Time
	making       singleflight.Group
	// signers keeps thousands of signatures from queueing ahead of the requests that are being served.
	signers chan struct{}
}

func newKeyring(c *catalog.Catalog, now func() time.Time) *keyring {
	return &keyring{
		keys: catalog.NewTable[signingKey](c, "push-key"), certificates: catalog.NewTable[certificate](c, "push-certificate"),
		now: now, signers: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
}

// current returns the account's key, and makes one on first use.
func (r *keyring) current(ctx context.Context, account string) (*signingKey, error) {
	found, err, _ := r.making.Do(account, func() (any, error) {
		return r.keys.Ensure(ctx, "", account, func() (*signingKey, error) { return r.generate(ctx, account) })
	})
	if err != nil {
		return nil, err
	}
	key := found.(*signingKey)
	key.parse.Do(func() { key.private, key.err = x509.ParsePKCS1PrivateKey(key.PKCS1) })
	return key, key.err
}

// generate returns a new key whose certificate is already being served.
func (r *keyring) generate(ctx context.Context, account string) (*signingKey, error) {
	private, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, err
	}
	now := r.now()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"kurir"}, CommonName: account},
		NotBefore: now.Add(-model.Day), NotAfter: now.AddDate(certificateYears, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	if err != nil {
		return nil, err
	}
	name := certificateStem(account) + fingerprint(der) + ".pem"
	_, err = r.certificates.Ensure(ctx, "", name, func() (*certificate, error) {
		return &certificate{PEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}, nil
	})
	return &signingKey{Certificate: name, PKCS1: x509.MarshalPKCS1PrivateKey(private)}, err
}

func (r *keyring) sign(key *signingKey, digest []byte) ([]byte, error) {
	r.signers <- struct{}{}
	defer func() { <-r.signers }()
	return rsa.SignPKCS1v15(nil, key.private, crypto.SHA1, digest)
}

// certificateStem has one length for all accounts, so that none is a prefix of another.
func certificateStem(account string) string { return fingerprint([]byte(account)) + "-" }

func fingerprint(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Certificate returns a certificate as PEM, or model.NotFound.
func (e *Endpoints) Certificate(ctx context.Context, name string) ([]byte, error) {
	found, err := e.keys.certificates.Get(ctx, "", name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, model.Errorf(model.NotFound, "there is no such certificate")
	}
	return []byte(found.PEM), nil
}

// CertificatePrefix returns what the URLs of the account's certificates, and no others, start with.
func (e *Endpoints) CertificatePrefix(ctx context.Context, account string) (string, error) {
	return e.certificateURL(ctx, certificateStem(account))
}

// RotateKey gives the account a new RSA key. Earlier certificates are still served.
func (e *Endpoints) RotateKey(ctx context.Context, account string) (certificateURL string, err error) {
	key, err := e.keys.generate(ctx, account)
	if err != nil {
		return "", err
	}
	if _, err := e.keys.keys.Update(ctx, "", account, func(*signingKey) (*signingKey, error) { return key, nil }); err != nil {
		return "", err
	}
	if err := e.catalog.Propagate(ctx); err != nil {
		return "", err
	}
	return e.certificateURL(ctx, key.Certificate)
}

func (e *Endpoints) certificateURL(ctx context.Context, name string) (string, error) {
	base, err := e.PublicURL(ctx)
	if err != nil {
		return "", err
	}
	return base + CertificatePath + name, nil
}
