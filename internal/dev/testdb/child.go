package testdb

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"
)

// MainOrChild is Main, unless the variable holds a task as JSON. The test binary is then a
// child that a test has started in order to see it die, and it runs that task in place of the tests.
func MainOrChild[Task any](m *testing.M, variable string, run func(Task) error) int {
	text := os.Getenv(variable)
	if text == "" {
		return Main(m)
	}
	var task Task
	err := json.Unmarshal([]byte(text), &task)
	if err == nil {
		err = run(task)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// KillSelf ends the process as kill -9 does, so nothing is cleaned up.
func KillSelf() {
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Kill()
		time.Sleep(time.Minute) // until the signal arrives
	}
}
