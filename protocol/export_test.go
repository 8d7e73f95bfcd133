package protocol

// KeysWaitedFor counts the intents for which the engine keeps waiters.
func KeysWaitedFor(e *Engine) int {
	e.waiters.mu.Lock()
	defer e.waiters.mu.Unlock()
	return len(e.waiters.byKey)
}
