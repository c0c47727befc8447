package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
)

// A refusal is an error that the client is told about.
type refusal struct {
	status int
	cause  string
}

func (r refusal) Error() string { return r.cause }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

type errorBody struct {
	Error string `json:"error"`
}

// respond sends what handle returns as JSON. Errors other than refusals go to
// the log only.
func respond[T any](status int, handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := handle(r)
		if refused, ok := errors.AsType[refusal](err); ok {
			writeJSON(w, refused.status, errorBody{refused.cause})
		} else if err != nil {
			log.Printf("%s: %v", r.Pattern, err)
			writeJSON(w, http.StatusInternalServerError, errorBody{"internal error"})
		} else {
			writeJSON(w, status, value)
		}
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}
