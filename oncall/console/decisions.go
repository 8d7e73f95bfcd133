package console

import (
	"fmt"
	"strconv"

	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/oncall/cloud"
	"github.com/anchor-harness/anchor/oncall/runbook"
	"github.com/anchor-harness/anchor/protocol"
)

// Each form carries the digest or the version that its page showed.

func (c *console) approve(v visit) error {
	return v.backToIncident(c.Agent.Approve(v.Context(), v.PathValue("id"), v.PostForm.Get("digest"), v.Operator))
}

func (c *console) dismiss(v visit) error {
	return v.backToIncident(c.Agent.Dismiss(v.Context(), v.PathValue("id"), v.PostForm.Get("digest"), v.Operator, v.PostForm.Get("reason")))
}

func (c *console) propose(v visit) error {
	plan := runbook.Plan{Action: cloud.Op(v.PostForm.Get("action")), Args: action.Args{}}
	for _, name := range action.Params(plan.Action) {
		plan.Args[name] = v.PostForm.Get(name)
	}
	return v.backToIncident(c.Agent.Propose(v.Context(), v.PathValue("id"), v.PostForm.Get("digest"), v.Operator, plan))
}

func (v visit) backToIncident(err error) error {
	if err != nil {
		return err
	}
	return v.goTo("/incidents/" + v.PathValue("id"))
}

func (c *console) resolve(v visit) error {
	key, err := parseKey(v.PathValue("key"))
	if err != nil {
		return err
	}
	version, err := strconv.ParseInt(v.PostForm.Get("version"), 10, 64)
	if err != nil {
		return fmt.Errorf("%w: the form names no version", protocol.ErrInvalid)
	}
	err = c.Agent.Resolve(v.Context(), protocol.Decision{
		Key: key, Version: version, Ruling: protocol.Ruling(v.PostForm.Get("ruling")), Operator: v.Operator, Reason: v.PostForm.Get("reason"),
	})
	if err != nil {
		return err
	}
	return v.goTo("/intents/" + key.String())
}
