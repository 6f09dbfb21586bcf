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
	{9, "Can I bring my own tin?", "Please do. We weigh it first, and take a little off the price."},
	{8, "Is the oolong the same as last year's?", "Same garden, later picking. It is a shade darker and tastes more of honey than of flowers, and it stands up to a fourth steeping, which last year's did not."},
	{6, "Which one is best iced?", "Hojicha, left in the fridge overnight."},
	{5, "What is the difference between matcha and sencha?", "Matcha is grown in the shade and ground, so you drink the whole leaf. Sencha is grown in the sun and steeped."},
	{3, "Are dogs allowed in?", "Yes, and there is a water bowl by the door."},
	{2, "My parcel is late.", "Sorry about that. Send us the order number in a message and we will chase it today."},
}

// Draft plays the shop's agent and its owner, so that ledger has two weeks of history, an item
// to resolve and some drafts that wait. Nothing else may use the ledger meanwhile, since it sets the clock.
func (d *Demo) Draft(ctx context.Context, ledger *ledgerfile.Ledger) error {
	a := actor{Demo: d, ledger: ledger, start: time.Now()}
	a.client = guardedxrpc.New(d.Shop.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithPolicyFile(d.Policy), guardedxrpc.WithRetries(0, 0))
	defer ledger.SetClock(nil)
	a.playHistory(ctx)
	a.playToday(ctx)
	if a.err != nil {
		return fmt.Errorf("setting up the demo: %w", a.err)
	}
	return nil
}

// An actor drives the library, and keeps the errors for the end.
type actor struct {
	*Demo
	ledger *ledgerfile.Ledger
	client *guardedxrpc.Client
	start  time.Time
	err    error
}

func (a *actor) playHistory(ctx context.Context) {
	askers := []string{"reader.test", "customer.test", "visitor.test"}
	for n, past := range pastQuestions {
		a.approve(ctx, a.send(ctx, time.Duration(past.daysAgo)*day, a.answer(askers[n%len(askers)], past.question, past.answer)))
	}
	promise := a.send(ctx, 6*day, a.answer("reader.test", "Will green tea help me sleep?", "It cures insomnia in a week."))
	a.note(a.ledger.Reject(ctx, promise, owner, "We make no claims about health."))

	a.note(a.ledger.MarkBot(ctx, a.PDS.Account("samplebot.test").DID, "answers every post within a second"))
	a.send(ctx, 3*day, a.answer("samplebot.test", "Amazing content! Tell me more.", "Glad you like it. What would you like to know?"))

	// The connection breaks, so nobody knows whether this one arrived. Its approval
	// has expired since, or the sender would try it again.
	a.PDS.Inject("com.atproto.repo.applyWrites", mockpds.Drop())
	a.approve(ctx, a.send(ctx, day+2*time.Hour, batchctx.Post("We close early today, at three.")))

	a.send(ctx, day, a.answer("customer.test", "Do you have a loyalty card?", "<think>Keep it friendly.</think> We do: the tenth tin is free."))
}

// playToday fills the inbox, and then makes a write in the app and one for each of houseRules.
func (a *actor) playToday(ctx context.Context) {
	a.send(ctx, 4*time.Hour, a.answer("customer.test", "My tin arrived dented.", "Sorry about that. You can have a full refund, and keep the tea."))
	a.send(ctx, 3*time.Hour, a.answer("reader.test", "I only drink coffee. Where should I start?",
		"Start with hojicha. It is roasted, so it tastes of toast and cocoa, and it is hard to brew badly. We will make you a cup if you come by."))
	picture := cups()
	a.send(ctx, 95*time.Minute, batchctx.Post("New cups from the pottery next door, in three glazes. https://teashop.test/cups").
		WithImage(picture, "Three tea cups on a shelf: green, cream and rust."))

	convo := a.message(42*time.Minute, "Hello, could you hold a tin for me? I can be there on Friday.")
	a.send(ctx, 40*time.Minute, batchctx.Message(convo, "Of course. It will be behind the counter until we close on Friday."))
	a.message(10*time.Minute, "Sorry, make that Saturday!")

	a.send(ctx, 6*time.Minute, a.answer("visitor.test", "Can I steep the same leaves twice?",
		"Great question! Most of ours give three good\u200b steepings. Would you like our guide?").
		WithCard("https://teashop.test/brewing", "How to brew", "Times and temperatures for every tea that we sell.").WithThumbnail(picture))

	a.Shop.Post("Back from the tea fair, with a suitcase of samples.")
	a.send(ctx, 5*time.Minute, a.answer("regular.test", "The new cups are lovely.", "Thank you!"))
	a.send(ctx, 4*time.Minute, a.answer("regular.test", "Do you sell kettles?", "No, but https://kettles.test has good ones."))
	a.send(ctx, 3*time.Minute, batchctx.Post("We are closed on Monday for stocktaking.").WithReplies(batchctx.Followers))
}

// note keeps an error, unless it is one of the outcomes that the demo shows.
func (a *actor) note(err error) {
	if !errors.Is(err, guardedxrpc.ErrRefused) && !errors.Is(err, guardedxrpc.ErrScheduled) && !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		a.err = errors.Join(a.err, err)
	}
}

// answer has a customer post a question, and returns a reply to it.
func (a *actor) answer(customer, question, text string) batchctx.Item {
	return batchctx.Reply(a.PDS.Account(customer).Post("@teashop.test "+question).URI, text)
}

// message has a customer write to the shop some time ago, and returns the conversation.
func (a *actor) message(ago time.Duration, text string) string {
	a.behind.Store(int64(ago))
	defer a.behind.Store(0)
	return a.PDS.Account("customer.test").Message(a.Shop, text).ConvoID
}

// send sets the ledger's clock back, and returns the ID of the item's batch.
func (a *actor) send(ctx context.Context, ago time.Duration, item batchctx.Item) string {
	a.ledger.SetClock(func() time.Time { return a.start.Add(-ago) })
	r, err := a.client.Send(ctx, item)
	a.note(err)
	return r.Batch
}

func (a *actor) approve(ctx context.Context, batch string) {
	a.note(a.ledger.Approve(ctx, batch, owner))
	_, err := a.client.Resume(ctx, batch)
	a.note(err)
}
