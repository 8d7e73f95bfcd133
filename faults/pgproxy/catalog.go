package pgproxy

import "slices"

// order is one thing that a client asks for, to which the server gives one answer:
// a message of the extended protocol, or a statement of a simple query.
type order struct {
	kind byte
	// name is that of the prepared statement that it is about.
	name   string
	portal string
	// statement is what is parsed or run, if the order holds its text.
	statement statement
}

// closePortal is the kind of a Close that is not about a statement.
const closePortal = 0

// catalog knows which statement each prepared name and portal stands for.
//
// It follows a request before the server has it, and takes back what the server
// then did not carry out. Portals need no taking back, as an error ends them all.
type catalog struct {
	prepared, portals map[string]statement
	// orders counts those since the last rewind, and undo holds what they replaced.
	orders int
	undo   []replaced
}

type replaced struct {
	order     int
	name      string
	statement statement
	existed   bool
}

func newCatalog() *catalog {
	return &catalog{prepared: map[string]statement{}, portals: map[string]statement{}}
}

// follow returns the statements that the orders run.
func (c *catalog) follow(orders []order) (statements []statement) {
	for _, o := range orders {
		switch o.kind {
		case msgParse:
			c.prepare(o.name, &o.statement)
		case msgClose:
			c.prepare(o.name, nil)
		case msgBind:
			c.portals[o.portal] = lookUp(c.prepared, o.name)
		case closePortal:
			delete(c.portals, o.portal)
		case msgExecute:
			statements = append(statements, c.resolve(lookUp(c.portals, o.portal)))
		case msgQuery, msgFunctionCall:
			statements = append(statements, c.resolve(o.statement))
		}
		c.orders++
	}
	return statements
}

// resolve follows SQL's PREPARE, EXECUTE and DEALLOCATE, which share their names with Parse.
func (c *catalog) resolve(s statement) statement {
	switch s.verb {
	case prepares:
		c.prepare(s.handle, s.body)
	case executes:
		return lookUp(c.prepared, s.handle)
	case deallocates:
		c.prepare(s.handle, nil)
	}
	return s
}

// prepare gives the name to a statement, or to none.
func (c *catalog) prepare(name string, s *statement) {
	before, existed := c.prepared[name]
	c.undo = append(c.undo, replaced{c.orders, name, before, existed})
	if s != nil {
		c.prepared[name] = *s
	} else {
		delete(c.prepared, name)
	}
}

// rewind keeps the first so many orders, and takes back the rest.
func (c *catalog) rewind(done int) {
	for _, r := range slices.Backward(c.undo) {
		switch {
		case r.order < done:
		case r.existed:
			c.prepared[r.name] = r.statement
		default:
			delete(c.prepared, r.name)
		}
	}
	c.orders, c.undo = 0, c.undo[:0]
}

func lookUp(known map[string]statement, name string) statement {
	if s, ok := known[name]; ok {
		return s
	}
	return unseen
}
