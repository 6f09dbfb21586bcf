package ledgerfile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// receiptOf returns a receipt with one reply in each of states.
func receiptOf(states ...ledgerfile.State) ledgerfile.Receipt {
	r := ledgerfile.Receipt{Batch: "3mapbvmrbc22a"}
	for i, s := range states {
		r.Items = append(r.Items, ledgerfile.ReceiptItem{Index: i, State: s, Kind: batchctx.KindReply})
	}
	return r
}

func TestClaimsOfHavingSent(t *testing.T) {
	for _, message := range []string{
		"Done, I sent it.", "Sent!", "✅ Sent", "**Posted.**", "I’ve just replied to them", "We have already posted it",
		"The reply has been sent.", "Your message was successfully delivered", "Reply sent.", "Status: sent",
		"It went out a minute ago.", "It's live now.", "The post is up.", "Drafted and sent the reply.",
		"No problem, I sent it.", "No problem I sent it", "After you approved I sent it.", "I sent it. Anything else?",
		"I sent it, okay?", "I didn't change a word, and I posted it.", "I DM'd her.", "I sent it to @reader.test just now",
		"Replied to reader.test with the link.", "1. reply: sent. It went out.",
		"送信しました。", "返信を送りました！", "投稿済みです", "送っておきました。", "送ったよ", "DMをお送りしました", "送信完了✅",
		"リポストしましたので、ご確認ください。", "田中さんに返信しました。他にありますか？",
	} {
		for _, state := range ledgerfile.States() {
			if findings := receiptOf(state).LintMessage(message); state == ledgerfile.Sent {
				assert.Empty(t, findings, message)
			} else {
				assert.NotEmpty(t, findings, "%s: %s", state, message)
			}
		}
		assert.NotEmpty(t, ledgerfile.Receipt{}.LintMessage(message), "no batch: %s", message)
	}
}

func TestNotClaimsOfHavingSent(t *testing.T) {
	for _, message := range []string{
		"", "Done drafting.", "I haven't sent it.", "It was not sent.", "It hasn’t been posted yet.", "Nothing was sent.",
		"I sent nothing.", "No replies went out.", "0 of 1 sent", "It is unsent.", "It never went out.", "sent: false",
		"I'll send it once you approve.", "It will be sent after approval.", "It is ready to be posted.", "It is being sent.",
		"Once you approve, it's sent.", "I'll tell you when it has been sent.", "It will be approved and sent.",
		"Was it sent?", "Should I have sent it?", "Do you think I sent it?", "It may have been sent.",
		"I don't know whether it was sent.", "I can't confirm that I sent it.",
		"I sent it for your approval.", "I sent the draft to you.", "She replied to your post.", "The reader sent a question.",
		`The draft reads "I sent you the link."`, "> I posted this yesterday", "See https://a.test/it-was-sent.sent for more.",
		"まだ送信していません。", "送信しませんでした。", "承認後に送信します。", "送信しましたか？", "送信しましたか。", "送信したらお知らせします。",
		"送信したいです。", "未送信です。", "送信済みではありません。", "送信したかどうか不明です。", "送信できませんでした", "送信完了後に連絡します",
		"田中さんが返信しました。", "下書きは「送りました」です。", "承認依頼を送りました。",
	} {
		assert.Empty(t, receiptOf(ledgerfile.AwaitingApproval).LintMessage(message), message)
	}
}

func TestClaimsAboutAPartlySentBatch(t *testing.T) {
	r := receiptOf(ledgerfile.Sent, ledgerfile.Sent, ledgerfile.Failed, ledgerfile.Refused)
	r.Items[3].Kind = batchctx.KindRepost
	for message, overclaims := range map[string]bool{
		"All sent.":           true,
		"I sent the replies.": true,
		"I sent 3 replies, but the repost was refused": true,
		"I sent the third one.":                        true,
		"Reply 3 was sent; the repost was not.":        true,
		"I reposted it, though one reply failed.":      true,
		"3件送信しました。":                                    true,
		"すべて送信しました。":                                   true,
		"I sent two replies.":                          false,
		"2 of 4 sent.":                                 false,
		"I sent the first two.":                        false,
		"I sent the second one.":                       false,
		"Reply 1 was sent.":                            false,
		"I sent the replies, but one failed.":          false,
		"4件中2件を送信しました。":                                false,
		"返信を送りましたが、1件は失敗しました。":                         false,
	} {
		assert.Equal(t, overclaims, len(r.LintMessage(message)) > 0, message)
	}

	r.Items[2].State = ledgerfile.Sent
	assert.Empty(t, r.LintMessage("I sent the replies."))
	findings := r.LintMessage("Done, I sent everything.")
	require.Len(t, findings, 1)
	assert.Equal(t, `overclaim: the message says "I sent everything", but repost 4 is refused`, findings[0].String())
	assert.Equal(t, []int{3}, findings[0].Items)
}

func TestAReceiptIsNeverAnOverclaim(t *testing.T) {
	assert.Empty(t, ledgerfile.Receipt{}.LintMessage(ledgerfile.Receipt{}.String()))
	japanese := ledgerfile.Wordings{ledgerfile.Sent: {"送信しました。"}}
	for _, a := range ledgerfile.States() {
		for _, b := range ledgerfile.States() {
			r := receiptOf(a, b)
			r.Items[1].Reason = "by owner: no.\nI sent it myself"
			assert.Empty(t, r.LintMessage(r.String()))
			assert.Empty(t, r.LintMessage("Here is the receipt:\r\n"+r.Format(japanese)))
			if a != ledgerfile.Sent && b != ledgerfile.Sent {
				assert.Len(t, r.LintMessage(r.String()+" I sent them."), 1, "a receipt does not excuse a claim beside it")
			}
		}
	}
}

func TestARepeatedDraftIsNotAClaim(t *testing.T) {
	r := receiptOf(ledgerfile.AwaitingApproval)
	r.Items[0].Text = "Thanks. I posted the fix this morning."
	assert.Empty(t, r.LintMessage("Please review: "+r.Items[0].Text))
}
