package console

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"net/http"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

var (
	//go:embed console.css
	styleSheet []byte
	//go:embed icon.svg
	iconImage []byte

	styles = &asset{path: home + "console.css", contentType: "text/css; charset=utf-8", content: styleSheet}
	icon   = &asset{path: home + "icon.svg", contentType: "image/svg+xml", content: iconImage}
)

type asset struct {
	path, contentType string
	content           []byte
}

// url changes with the content, so that browsers may keep it.
func (a *asset) url() string {
	sum := sha256.Sum256(a.content)
	return withParameter(a.path, "v", hex.EncodeToString(sum[:6]))
}

func (a *asset) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", a.contentType)
	w.Header().Set("Cache-Control", "public, max-age=86400")
	_, _ = w.Write(a.content) // a client that has gone cannot be told
}

func layout(c *call, p *page, above notice) g.Node {
	signedIn, brand := c.who.KeyID != "", "kurir"
	if c.inPortal() || c.URL.Path == broker.PortalPath {
		brand = "Webhooks"
	}
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.TitleEl(g.Text(p.title+" · "+brand)),
			h.Link(h.Rel("stylesheet"), h.Href(styles.url())),
			h.Link(h.Rel("icon"), h.Href(icon.url())),
		),
		h.Body(g.If(signedIn, h.Class("shell")),
			h.A(h.Class("skip"), h.Href("#main"), g.Text("Skip to the content")),
			h.A(h.Class("brand"), h.Href(home), h.Img(h.Src(icon.url()), h.Alt("")), g.Text(brand)),
			g.Iff(signedIn, func() g.Node { return g.Group{navigation(c), globalSearch(c), account(c)} }),
			h.Main(h.ID("main"), g.If(above.Text != "", note(above)), p.content),
		),
	))
}

// section is an entry of the navigation. Its drawing is an SVG path in a square of 20.
type section struct{ path, label, drawing string }

const sendDrawing = "M17 3 3 8.5l5.5 3L11.5 17zM8.5 11.5 17 3"

func sections(c *call) []section {
	if c.inPortal() {
		return []section{
			{home, "Endpoints", sendDrawing},
			{publishedPath(c.who.Topic), "Messages", "M3 5h14v10H3zM3 6l7 5 7-5"},
		}
	}
	all := []section{
		{home, "Overview", "M3 3h6v8H3zM12 3h5v5h-5zM12 11h5v6h-5zM3 14h6v3H3z"},
		{listPath(model.TopicKind), "Topics", "M2 10h6m0 0 4-6h6M8 10h10M8 10l4 6h6"},
		{listPath(model.SubscriptionKind), "Subscriptions", sendDrawing},
		{listPath(model.GroupKind), "Groups", "M7.5 9a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5M2 16c0-5 11-5 11 0M13 4c3 0 3 5 0 5M15 12c2 .5 3 2 3 4"},
		{listPath(model.QueueKind), "Queues", "m10 3 7 3.5-7 3.5-7-3.5zM3 10l7 3.5 7-3.5M3 13.5 10 17l7-3.5"},
		{eventsPath, "Events", "M4 14h12l-1.5-2.5V8a4.5 4.5 0 0 0-9 0v3.5zM8.5 17h3"},
		{jobsPath, "Jobs", "M10 17a7 7 0 1 0 0-14 7 7 0 0 0 0 14M10 6v4l3 2"},
	}
	if c.who.MayManageAccount() == nil {
		all = append(all, section{keysPath, "Keys", "M6.5 17a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7M9 11l8-8M14 6l2.5 2.5"})
	}
	return all
}

// currentSection returns the path of the section that this page belongs to.
func currentSection(c *call) string {
	kind, isNew := strings.CutPrefix(c.URL.Path, newPath(""))
	switch ref := c.ref(); {
	case c.inPortal() && ref.Kind == model.TopicKind:
		return publishedPath(c.who.Topic)
	case c.inPortal():
		return home
	case ref.Guarded() == model.EventsTopic:
		return eventsPath
	case ref.Name != "":
		return listPath(ref.Kind)
	case isNew:
		return listPath(model.Kind(kind))
	case strings.HasPrefix(c.URL.Path, keysPath):
		return keysPath
	default:
		return c.URL.Path
	}
}

func navigation(c *call) g.Node {
	current := currentSection(c)
	return h.Nav(h.Class("sections"), h.Aria("label", "Sections"), g.Map(sections(c), func(s section) g.Node {
		return h.A(h.Href(s.path), g.If(s.path == current, h.Aria("current", "page")),
			h.SVG(g.Attr("viewBox", "0 0 20 20"), h.Aria("hidden", "true"), g.El("path", g.Attr("d", s.drawing))), g.Text(s.label))
	}))
}

func account(c *call) g.Node {
	role := string(c.who.Role)
	if c.who.Prefix != "" {
		role += " of " + c.who.Prefix + "*"
	}
	return postForm(c, signOutPath, h.Class("account"),
		g.If(!c.inPortal(), h.Span(h.Class("muted"), h.Title("Account "+c.who.Account), g.Text(c.who.KeyID+" · "+role))),
		h.Button(g.Text("Sign out")))
}
