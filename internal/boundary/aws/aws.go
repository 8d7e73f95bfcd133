// Package aws tells apart the operations of Amazon's services that share one URL, and words replies for their SDKs.
package aws

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/anchor-harness/anchor/internal/boundary/httpproxy"
)

// Operation is a request in the JSON protocol, as for SQS and DynamoDB, or in the query protocol, as for SNS and SES.
type Operation struct {
	// Service is as in "sqs", if the request is signed, and Name as in "SendMessage".
	Service, Name string
	// Key is the token by which the service drops a repeat, and Content the request without it.
	Key, Content string
	query        bool
}

var (
	operationName = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,63}$`)
	signedFor     = regexp.MustCompile(`/([a-z0-9-]{1,32})/aws4_request`)
	apiVersion    = regexp.MustCompile(`^20\d\d-\d\d-\d\d$`)
	keyFields     = []string{"MessageDeduplicationId", "ClientToken", "ClientRequestToken", "IdempotencyToken", "clientToken"}
)

// Parse reads a call, whose form and query have these values.
func Parse(call httpproxy.Call, form func() url.Values) (op Operation, ok bool) {
	if scope := signedFor.FindStringSubmatch(call.Header.Get("Authorization")); scope != nil {
		op.Service = scope[1]
	}
	if target := call.Header.Get("X-Amz-Target"); target != "" {
		op.Name, op.Content = target[strings.LastIndex(target, ".")+1:], string(call.Payload)
		for _, name := range keyFields {
			if key := gjson.Get(op.Content, name); key.Str != "" && op.Key == "" {
				op.Key, op.Content = key.Str, op.Content[:key.Index]+op.Content[key.Index+len(key.Raw):]
			}
		}
		return op, operationName.MatchString(op.Name)
	}

	if !bytes.Contains(call.Payload, []byte("Action=")) && !strings.Contains(call.URL.RawQuery, "Action=") {
		return op, false
	}
	values := maps.Clone(form())
	for _, name := range keyFields {
		op.Key = cmp.Or(op.Key, values.Get(name))
		values.Del(name)
	}
	op.Name, op.Content, op.query = values.Get("Action"), values.Encode(), true
	return op, operationName.MatchString(op.Name) && apiVersion.MatchString(values.Get("Version"))
}

// String is as in "sqs SendMessage".
func (op Operation) String() string { return strings.TrimSpace(op.Service + " " + op.Name) }

var reading = regexp.MustCompile(`^(Batch|Transact|Admin)?(Get|List|Describe|Query|Scan|Search|Lookup|Filter|Select|Validate)([A-Z]|$)` +
	`|^(AssumeRole\w*|Decrypt|Encrypt|GenerateDataKey\w*)$`)

// Reads reports whether the operation changes nothing, going by Amazon's habits of naming.
func (op Operation) Reads() bool { return reading.MatchString(op.Name) }

// Polls reports whether the operation waits for work, and changes nothing if there is none.
func (op Operation) Polls() bool { return op.Name == "ReceiveMessage" }

// Consumes reports whether the operation takes or acknowledges a queue's messages, which is how work arrives and no effect.
func (op Operation) Consumes() bool {
	return op.Polls() || slices.Contains([]string{"DeleteMessage", "ChangeMessageVisibility"}, strings.TrimSuffix(op.Name, "Batch"))
}

// Idempotent reports whether equal requests leave the service as one does.
func (op Operation) Idempotent() bool {
	if op.Name == "UpdateItem" {
		return setsConstants.MatchString(gjson.Get(op.Content, "UpdateExpression").Str)
	}
	return op.Name == "PutItem" || op.Name == "DeleteItem"
}

// setsConstants matches an update expression that only gives attributes values from the request.
var setsConstants = regexp.MustCompile(`^\s*(?i:SET)\s+[\w#.]+\s*=\s*:\w+(\s*,\s*[\w#.]+\s*=\s*:\w+)*\s*$`)

// Fields returns a reply as JSON. XML becomes one object, with the text of the first element of each name.
func (op Operation) Fields(reply []byte) []byte {
	if !op.query || json.Valid(reply) {
		return reply
	}
	fields, open := map[string]string{}, ""
	for decoder := xml.NewDecoder(bytes.NewReader(reply)); ; {
		switch token, _ := decoder.RawToken(); token := token.(type) {
		case nil: // at the end, or at the first flaw
			text, _ := json.Marshal(fields)
			return text
		case xml.StartElement:
			open = token.Name.Local
		case xml.EndElement:
			open = ""
		case xml.CharData:
			if text := strings.TrimSpace(string(token)); text != "" && open != "" {
				fields[open] = cmp.Or(fields[open], text)
			}
		}
	}
}

// EffectID returns what names the effect among a reply's Fields, for the operations that send messages.
func EffectID(fields []byte) string {
	if batch := gjson.GetBytes(fields, "Successful.#.MessageId"); len(batch.Array()) > 0 {
		return batch.Raw
	}
	return gjson.GetBytes(fields, "MessageId").String()
}

// Failure returns an error in the operation's protocol, with a code that the SDKs retry if the status is one to retry.
func (op Operation) Failure(status int, message string) *http.Response {
	code := "AccessDeniedException"
	switch {
	case status == http.StatusTooManyRequests:
		code = "ThrottlingException"
	case status == http.StatusServiceUnavailable:
		code = "ServiceUnavailable"
	case status >= http.StatusInternalServerError:
		code = "InternalFailure"
	case status == http.StatusPaymentRequired:
		status = http.StatusBadRequest
	}
	if op.query {
		body := fmt.Appendf(nil, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, html.EscapeString(message))
		return httpproxy.Response(status, http.Header{"Content-Type": {"text/xml"}}, body)
	}
	body, _ := json.Marshal(map[string]string{"__type": code, "message": message})
	return httpproxy.Response(status, http.Header{"Content-Type": {"application/x-amz-json-1.0"}}, body)
}
