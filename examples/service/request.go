package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxBodyBytes = 16 << 10
	maxPageSize  = 100
)

// readJSON decodes a body that is one JSON object, with no field that T lacks.
func readJSON[T any](r *http.Request) (value T, err error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, refuse(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxBodyBytes)
	}
	if err != nil {
		return value, refuse(http.StatusBadRequest, "the body did not arrive whole")
	}
	if !utf8.Valid(body) {
		return value, refuse(http.StatusBadRequest, "the body is not UTF-8")
	}
	// Unlike a Decoder, Unmarshal objects to text after the value.
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return value, refuse(http.StatusBadRequest, "malformed JSON: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return value, refuse(http.StatusBadRequest, "the body must be a JSON object")
		}
		return value, refuse(http.StatusBadRequest, "%s must be of type %s, not %s", mismatch.Field, mismatch.Type, mismatch.Value)
	}
	if err != nil {
		return value, refuse(http.StatusBadRequest, "%s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}

func checkText(field, text string) error {
	if strings.TrimSpace(text) == "" {
		return refuse(http.StatusUnprocessableEntity, "%s is required", field)
	}
	if n := utf8.RuneCountInString(text); n > maxTextLength {
		return refuse(http.StatusUnprocessableEntity, "%s has %d characters; the limit is %d", field, n, maxTextLength)
	}
	return nil
}

func pathID(r *http.Request, noun string) (int64, error) {
	text := r.PathValue("id")
	id, err := strconv.ParseInt(text, 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, refuse(http.StatusBadRequest, "%s ID %.40q does not fit in 64 bits", noun, text)
	}
	if err != nil || id <= 0 {
		return 0, refuse(http.StatusBadRequest, "%s ID %.40q is not a positive integer", noun, text)
	}
	return id, nil
}

func pageParameters(r *http.Request) (cursor string, limit int, err error) {
	query, err := url.ParseQuery(r.URL.RawQuery) // URL.Query would drop a damaged cursor
	if err != nil {
		return "", 0, refuse(http.StatusBadRequest, "malformed query string: %v", err)
	}
	limit = maxPageSize
	if text := query.Get("limit"); text != "" {
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > maxPageSize {
			return "", 0, refuse(http.StatusBadRequest, "limit must be from 1 to %d", maxPageSize)
		}
	}
	return query.Get("cursor"), limit, nil
}
