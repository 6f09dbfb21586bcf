package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	day   = 24 * time.Hour
	owner = "owner's page"
)

// pastQuestions were answered on the days before the demo starts.
var pastQuestions = []struct {
	daysAgo          int
	question, answer string
}{
	{12, "Do you ship abroad?", "Within Europe, yes."},
	{11, "How long does an open tin keep?", "About three months, if you keep it shut and away from the stove. After that it is still safe, only duller."},
	{11, "Are you open on Sundays?", "From ten until two."},
	{9, "Can I bring my own tin?", "Please do. We weigh it first, and take a little off the price."},
	{8, "Is the oolong the same as last year's?", "Same garden, later picking. It is a shade darker and tastes more of honey than of flowers, and it stands up to a fourth steeping, which last year's did not."},
	{8, "Do you sell gift cards?", "At the counter, for any amount."},
	{8, "Is there a tasting this month?", "On the last Thursday, at six. There are eight seats, so write to us first."},
	{6, "Which one is best iced?", "Hojicha, left in the fridge overnight."},
	{5, "Can the pouches be recycled?", "They go in with paper once you pull out the zip."},
	{5, "What is the difference between matcha and sencha?", "Matcha is grown in the shade and ground, so you drink the whole leaf. Sencha is grown in the sun and steeped."},
	{3, "Are dogs allowed in?", "Yes, and there is a water bowl by the door."},
	{2, "My parcel is late.", "Sorry about that. Send us the order number in a message and we will chase it today."},
	{2, "Is the smoked tea back?", "Next week."},
}

// Draft plays the shop's agent and its owner, so that ledger has two weeks of
// history, an item to resolve and some drafts that wait. It leaves Questions, BotReply and Convo
// unanswered. Nothing else may use the ledger meanwhile, since it sets the clock.
func (d *Demo) Draft(ctx context.Context, ledger *ledgerfile.Ledger) error {
	a := actor{ctx: ctx, ledger: ledger, start: time.Now()}
	a.client = guardedxrpc.New(d.Shop.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithPolicyFile(d.Policy), guardedxrpc.WithRetries(0, 0))
	defer ledger.SetClock(nil)
	d.playHistory(&a)
	d.playInbox(&a)
	d.playRules(&a)
	if a.err != nil {
		return fmt.Errorf("setting up the demo: %w", a.err)
	}
	return nil
}

func (d *Demo) playHistory(a *actor) {
	askers := []*mockpds.Account{d.PDS.Account("reader.test"), d.PDS.Account("customer.test"), d.PDS.Account("visitor.test")}
	ask := func(n int, question string) string {
		return askers[n%len(askers)].Post("@teashop.test " + question).URI
	}
	for n, past := range pastQuestions {
		a.at(time.Duration(past.daysAgo)*day - time.Duration(n)*time.Minute)
		batch := a.draft(batchctx.Reply(ask(n, past.question), past.answer))
		a.note(a.ledger.Approve(a.ctx, batch, owner))
		_, err := a.client.Resume(a.ctx, batch)
		a.note(err)
	}

	a.at(6 * day)
	promise := a.draft(batchctx.Reply(ask(0, "Will green tea help me sleep?"), "It cures insomnia in a week."))
	a.note(a.ledger.Reject(a.ctx, promise, owner, "We make no claims about health."))

	a.at(3 * day)
	bot := d.PDS.Account("samplebot.test")
	a.note(a.ledger.MarkBot(a.ctx, bot.DID, "answers every post within a second"))
	a.refused(batchctx.Reply(bot.Post("@teashop.test Amazing content! Tell me more.").URI, "Glad you like it. What would you like to know?"))

	// The connection breaks, so nobody knows whether this one arrived. Its approval
	// has expired since, or the sender would try it again.
	a.at(day + 2*time.Hour)
	lost := a.draft(batchctx.Post("We close early today, at three."))
	a.note(a.ledger.Approve(a.ctx, lost, owner))
	d.PDS.Inject("com.atproto.repo.applyWrites", mockpds.Drop())
	if _, err := a.client.Resume(a.ctx, lost); !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		a.note(err)
	}

	a.at(day)
	a.refused(batchctx.Reply(ask(1, "Do you have a loyalty card?"), "<think>Keep it friendly.</think> We do: the tenth tin is free."))
}

func (d *Demo) playInbox(a *actor) {
	reader, customer, visitor := d.PDS.Account("reader.test"), d.PDS.Account("customer.test"), d.PDS.Account("visitor.test")

	a.at(4 * time.Hour) // A house rule holds this one.
	a.draft(batchctx.Reply(customer.Post("@teashop.test My tin arrived dented.").URI, "Sorry about that. You can have a full refund, and keep the tea."))

	a.at(3 * time.Hour)
	a.draft(batchctx.Reply(reader.Post("@teashop.test I only drink coffee. Where should I start?").URI,
		"Start with hojicha. It is roasted, so it tastes of toast and cocoa, and it is hard to brew badly. We will make you a cup if you come by."))

	a.at(95 * time.Minute)
	a.draft(batchctx.Post("New cups from the pottery next door, in three glazes. https://teashop.test/cups").
		WithImage(cups(), "Three tea cups on a shelf: green, cream and rust."))

	a.at(40 * time.Minute)
	d.message(43*time.Minute, customer, "Hello, could you hold a tin for me?")
	convo := d.message(42*time.Minute, customer, "I can be there on Friday.")
	a.draft(batchctx.Message(convo, "Of course. It will be behind the counter until we close on Friday."))
	d.message(10*time.Minute, customer, "Sorry, make that Saturday!")

	a.at(6 * time.Minute)
	question := a.publish(visitor, batchctx.Post("@teashop.test Can I steep the same leaves twice?").WithImage(cups(), "My three cups.").AllowBot("a customer asks"))
	a.draft(batchctx.Reply(question,
		"Great question! Most of ours give three good\u200b steepings. Would you like our guide?").
		WithCard("https://teashop.test/brewing", "How to brew", "Times and temperatures for every tea that we sell.").WithThumbnail(cups()))
}

// playRules makes a write for each of houseRules, and one in the app.
func (d *Demo) playRules(a *actor) {
	ask := func(question string) string {
		return d.PDS.Account("regular.test").Post("@teashop.test " + question).URI
	}

	d.Shop.Post("Back from the tea fair, with a suitcase of samples.")

	a.at(5 * time.Minute)
	_, err := a.client.Send(a.ctx, batchctx.Reply(ask("The new cups are lovely."), "Thank you!"))
	a.note(err)

	a.at(4 * time.Minute)
	a.refused(batchctx.Reply(ask("Do you sell kettles?"), "No, but https://kettles.test has good ones."))

	a.at(3 * time.Minute)
	notice := batchctx.Post("We are closed on Monday for stocktaking.").WithReplies(batchctx.Followers)
	if _, err := a.client.Send(a.ctx, notice); !errors.Is(err, guardedxrpc.ErrScheduled) {
		a.note(err)
	}
}

// An actor drives the library, and keeps the errors for the end.
type actor struct {
	ctx    context.Context
	ledger *ledgerfile.Ledger
	client *guardedxrpc.Client
	start  time.Time
	err    error
}

func (a *actor) note(err error) { a.err = errors.Join(a.err, err) }

func (a *actor) at(ago time.Duration) {
	a.ledger.SetClock(func() time.Time { return a.start.Add(-ago) })
}

// draft returns the ID of a batch that waits for the owner.
func (a *actor) draft(item batchctx.Item) string {
	r, err := a.client.Send(a.ctx, item)
	if !errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
		a.note(err)
	}
	return r.Batch
}

// publish posts for a customer, and returns the post's URI.
func (a *actor) publish(customer *mockpds.Account, item batchctx.Item) string {
	r, err := guardedxrpc.New(customer.Client(), guardedxrpc.WithLedger(ledgerfile.Memory())).Send(a.ctx, item)
	if err != nil {
		a.note(err)
		return ""
	}
	return r.Items[0].URI.String()
}

func (a *actor) refused(item batchctx.Item) {
	if _, err := a.client.Send(a.ctx, item); !errors.Is(err, guardedxrpc.ErrRefused) {
		a.note(err)
	}
}
