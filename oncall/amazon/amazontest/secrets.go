// Package amazontest stands in for the two calls of AWS Secrets Manager that the agent makes.
package amazontest

import (
	"encoding/json"
	"net/http"
	"sync"
)

// Secrets maps names to their texts, and is an http.Handler.
type Secrets struct{ sync.Map }

func (s *Secrets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Name, SecretID, SecretString string }
	reply, failure := map[string]any{}, ""
	switch err := json.NewDecoder(r.Body).Decode(&request); {
	case err == nil && r.Header.Get("X-Amz-Target") == "secretsmanager.CreateSecret":
		if _, exists := s.LoadOrStore(request.Name, request.SecretString); exists {
			failure = "ResourceExistsException"
		}
	case err == nil && r.Header.Get("X-Amz-Target") == "secretsmanager.GetSecretValue":
		var exists bool
		if reply["SecretString"], exists = s.Load(request.SecretID); !exists {
			failure = "ResourceNotFoundException"
		}
	default:
		failure = "InvalidRequestException"
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	if failure != "" {
		reply = map[string]any{"__type": failure}
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(reply) // the client has gone
}
