package lambdatest

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// Access is one kind of AWS call that a function made.
type Access struct {
	// Function is api, relay, push or sweep.
	Function string
	// Action is IAM's name for it, such as dynamodb:Query.
	Action, ARN string
}

// Accesses lists every kind of call made so far, those that Lambda makes in a function's role included.
func (s *Stack) Accesses() []Access {
	s.mu.Lock()
	all := maps.Clone(s.accesses)
	s.mu.Unlock()
	for a := range s.DB.Accesses() {
		// Under sam local, DynamoDB is not AWS's.
		if f := s.Signer(a.AccessKeyID); f != nil && !s.options.Local {
			arn := dynamotest.TableARN(a.Table)
			if a.Index != "" {
				arn += "/index/" + a.Index
			}
			all[Access{f.Name, "dynamodb:" + a.Action, arn}] = true
		}
	}
	return slices.Collect(maps.Keys(all))
}

// Denied lists the Accesses that the template's roles do not allow.
func (s *Stack) Denied() []Access {
	return slices.DeleteFunc(s.Accesses(), func(a Access) bool { return s.functions[a.Function].role.Allows(a.Action, a.ARN) })
}

func (s *Stack) note(f *Function, action, arn string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accesses[Access{f.Name, action, arn}] = true
}

// serviceRoutes stands in for the calls that the functions make to Lambda, Secrets Manager, SNS and S3.
func (s *Stack) serviceRoutes() http.Handler {
	routes := http.NewServeMux()
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) (action, arn string){
		"POST /2015-03-31/functions/{name}/invocations": s.serveInvoke,
		"POST /{$}":                 s.serveRoot,
		"GET /{bucket}":             s.listObjects,
		"GET /{bucket}/{key...}":    s.getObject,
		"DELETE /{bucket}/{key...}": s.deleteObject,
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			action, arn := serve(w, r)
			s.note(s.Signer(dynamotest.Signer(r)), action, arn)
		})
	}
	return routes
}

func (s *Stack) serveInvoke(w http.ResponseWriter, r *http.Request) (action, arn string) {
	event, err := io.ReadAll(r.Body)
	var f *Function
	for _, candidate := range s.functions {
		if candidate.deployed == r.PathValue("name") || candidate.arn == r.PathValue("name") {
			f = candidate
		}
	}
	switch {
	case f == nil:
		refuse(w, http.StatusNotFound)
		return "lambda:InvokeFunction", r.PathValue("name")
	case err != nil || len(event) > maxPayload:
		refuse(w, http.StatusRequestEntityTooLarge)
	case r.Header.Get("X-Amz-Invocation-Type") == "Event":
		f.invokeAsync(event)
		w.WriteHeader(http.StatusAccepted)
	default:
		response, err := f.Invoke(event)
		if err != nil {
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
			response = encode(map[string]string{"errorMessage": err.Error()})
		}
		_, _ = w.Write(response)
	}
	return "lambda:InvokeFunction", f.arn
}

// serveRoot tells SNS by its forms, which no other service posts.
func (s *Stack) serveRoot(w http.ResponseWriter, r *http.Request) (action, arn string) {
	if r.PostFormValue("Action") == "" {
		return s.serveSecret(w, r)
	}
	return s.serveSNS(w, r)
}

func (s *Stack) serveSecret(w http.ResponseWriter, r *http.Request) (action, arn string) {
	var request struct {
		ID string `json:"SecretId"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || s.secrets[request.ID] == "" {
		refuse(w, http.StatusBadRequest)
	} else {
		_, _ = w.Write(encode(map[string]string{"ARN": request.ID, "SecretString": s.secrets[request.ID]}))
	}
	return strings.Replace(r.Header.Get("X-Amz-Target"), ".", ":", 1), request.ID
}

func objectARN(r *http.Request) string {
	return "arn:aws:s3:::" + r.PathValue("bucket") + "/" + r.PathValue("key")
}

// Objects lists the ARNs of the objects in the stack's buckets.
func (s *Stack) Objects() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// listPage is small, so that a function that reads only the first page is found out.
const listPage = 2

func (s *Stack) listObjects(w http.ResponseWriter, r *http.Request) (action, arn string) {
	type object struct{ Key string }
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		Contents              []object
	}
	for _, arn := range s.Objects() {
		key, inBucket := strings.CutPrefix(arn, objectARN(r))
		switch {
		case !inBucket || key <= r.FormValue("continuation-token"):
		case len(page.Contents) == listPage:
			page.IsTruncated, page.NextContinuationToken = true, page.Contents[listPage-1].Key
		default:
			page.Contents = append(page.Contents, object{key})
		}
	}
	_ = xml.NewEncoder(w).Encode(page)
	return "s3:ListBucket", strings.TrimSuffix(objectARN(r), "/")
}

func (s *Stack) getObject(w http.ResponseWriter, r *http.Request) (action, arn string) {
	s.mu.Lock()
	content, found := s.objects[objectARN(r)]
	s.mu.Unlock()
	if !found {
		w.WriteHeader(http.StatusNotFound)
		content = []byte("<Error><Code>NoSuchKey</Code></Error>")
	}
	_, _ = w.Write(content)
	return "s3:GetObject", objectARN(r)
}

func (s *Stack) deleteObject(w http.ResponseWriter, r *http.Request) (action, arn string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, objectARN(r))
	w.WriteHeader(http.StatusNoContent)
	return "s3:DeleteObject", objectARN(r)
}
