package aws

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/boundary/httpproxy"
)

func parse(target, body string) (Operation, bool) {
	call := httpproxy.Call{Request: httptest.NewRequest(http.MethodPost, "/", nil), Payload: []byte(body)}
	call.Header.Set("X-Amz-Target", target)
	return Parse(call, func() url.Values {
		form, _ := url.ParseQuery(body)
		return form
	})
}

func TestRequestsAreEqualWhateverTheirTokens(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"A.Start", `{"a": "1", "ClientToken": "1"}`, `{"a": "1", "ClientToken": "2"}`},
		{"", "Action=Start&Version=2016-11-15&ClientToken=1", "Action=Start&Version=2016-11-15&ClientToken=2"},
	} {
		first, _ := parse(c[0], c[1])
		second, _ := parse(c[0], c[2])
		assert.Equal(t, []string{"Start", "1", "2", first.Content}, []string{first.Name, first.Key, second.Key, second.Content})
	}
	_, ok := parse("", "Action=GetPaid&job=a")
	assert.False(t, ok, "any form may have an action")
}

func TestWhatOnlyReads(t *testing.T) {
	t.Parallel()
	for name, reads := range map[string]bool{
		"GetQueueUrl": true, "Query": true, "BatchGetItem": true, "AssumeRoleWithWebIdentity": true,
		"SendMessage": false, "BatchWriteItem": false, "CheckoutLicense": false, "CheckInLicense": false, "PutEvents": false,
	} {
		assert.Equal(t, reads, Operation{Name: name}.Reads(), name)
	}
}

func TestWhichUpdatesCanBeRepeated(t *testing.T) {
	t.Parallel()
	for expression, harmless := range map[string]bool{
		"SET paid = :n": true, "set #s = :s, a.b=:b": true,
		"ADD paid :n": false, "SET paid = paid + :n": false, "SET a = :a ADD n :n": false, "SET l = list_append(l, :x)": false, "": false,
	} {
		op, _ := parse("DynamoDB_20120810.UpdateItem", `{"UpdateExpression": "`+expression+`"}`)
		assert.Equal(t, harmless, op.Idempotent(), expression)
	}
}

func FuzzOperation(f *testing.F) {
	f.Add("A.B", `{"ClientToken": "a"}`)
	f.Add("", "Action=A&Version=2010-03-31&<a><b>c</b></a>")
	f.Fuzz(func(t *testing.T, target, body string) {
		if op, ok := parse(target, body); ok {
			require.Regexp(t, `^\w+$`, op.String())
			require.True(t, !op.query || json.Valid(op.Fields([]byte(body))))
		}
	})
}
