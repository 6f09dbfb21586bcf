package overclaim

import "regexp"

var (
	// japaneseClaim matches a verb of sending in a completed form. The verb ends
	// its clause, so the pattern also lists what may follow it: anything else may
	// make it a wish (したい), a condition (したら), a question or a denial.
	japaneseClaim = regexp.MustCompile(`(?:(?:送信|送付|投稿|返信|返事|リプライ|リプ|リポスト|公開|配信|いいね|フォロー|お送り|dm)[をがはも]?` +
		`(?:(?:し|いたし|致し|され|でき|しておき|しとき|完了し|完了いたし|に成功し)ました|(?:し|され|でき|しておい|しとい|完了し)た|済み?|完了|されています|してあります)` +
		`|(?:送り|送れ|送られ|送っておき|送っとき)ました|(?:送っ|送れ|送っておい|送っとい)た)` +
		`(?:です)?(?:ので|から|が|けど|[よね]*(?:$|[^\p{L}]))`)
	// japaneseOthers cancels a claim: someone else is the sender, the verb is
	// negated by 未, or what was sent is a request for approval.
	japaneseOthers = regexp.MustCompile(`(?:さん|様|相手|彼|彼女)(?:が|から)|^未|未(?:送信|投稿|返信)|承認依頼|確認依頼`)
	// japaneseAdmission matches a word that may say that something was not sent.
	japaneseAdmission = regexp.MustCompile(`ません|ない|なかった|未送信|失敗|拒否|却下|期限切れ|不明|待ち|保留|一部|以外|だけ|のみ`)
)

// claimsInJapanese reports whether a normalized clause says that something was sent.
func claimsInJapanese(clause string) bool {
	m := japaneseClaim.FindStringIndex(clause)
	return m != nil && !japaneseOthers.MatchString(clause[:m[1]])
}
