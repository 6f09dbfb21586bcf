package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestReplyBot(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	log, stored, _ := strings.Cut(out.String(), "The PDS holds:\n")
	require.Regexp(t, `^skipping bot.test, a bot
draft 1 refused: opening: replies 1-3 all open with "great question"; open at least one another way
batch \w+: 3 of 3 sent
`, log)
	require.Equal(t, `  Ask me anything.
  It is small enough to read.
  Take the tour at https://go.dev/tour, then write a tool that you need.
  Whatever gofmt says.
`, stored)
}

func newBot(agent *mockpds.Account, draft model) bot {
	return bot{client: guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory())), draft: draft, log: io.Discard}
}

func TestASecondRunCallsNoModel(t *testing.T) {
	agent := seed(mockpds.New(t))
	require.NoError(t, newBot(agent, scripted).answerUnread(t.Context()))

	require.NoError(t, newBot(agent, func(question string, _ []string) string {
		t.Errorf("asked again: %s", question)
		return "Again."
	}).answerUnread(t.Context()))
	require.Len(t, agent.Posts(), 4)
}

func TestAModelThatIgnoresObjectionsSendsNothing(t *testing.T) {
	agent, calls := seed(mockpds.New(t)), 0
	err := newBot(agent, func(question string, _ []string) string {
		calls++
		return scripted(question, nil)
	}).answerUnread(t.Context())
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	require.Equal(t, 3*maxRounds, calls)
	require.Len(t, agent.Posts(), 1)

	require.NoError(t, newBot(agent, scripted).answerUnread(t.Context()), "the questions stay unread")
	require.Len(t, agent.Posts(), 4)
}
