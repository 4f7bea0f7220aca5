package mcpserver

import "slices"

// An excerpt keeps the start and the end of a stream of any length. Most of it goes to the end, where failures are.
type excerpt struct {
	limit      int
	head, tail []byte
	total      int
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.total += len(p)
	e.head = append(e.head, p[:min(len(p), e.limit-len(e.head))]...)
	keep := e.limit + 1 // more than can be shown, so that lastLines always chooses where it starts
	if e.tail = append(e.tail, p[max(0, len(p)-keep):]...); len(e.tail) > 4*keep {
		e.tail = slices.Delete(e.tail, 0, len(e.tail)-keep)
	}
	return len(p), nil
}

// parts returns at most limit bytes in all, and the number that lie between the two.
func (e *excerpt) parts() (head []byte, cut int, tail []byte) {
	if e.total <= e.limit {
		return e.head, 0, nil
	}
	head = firstLines(e.head, e.limit/4)
	tail = lastLines(e.tail, e.limit-len(head))
	return head, e.total - len(head) - len(tail), tail
}
