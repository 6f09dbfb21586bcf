package houserules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
)

var errDown = errors.New("the server is down")

// world knows the handle friend.test, and has written to no other account.
type world struct {
	parent  string
	reached []syntax.DID
	err     error
}

const friend, stranger syntax.DID = "did:plc:friend", "did:plc:stranger"

func (w world) AnsweredTexts(batchctx.Write) ([]string, error) { return []string{w.parent}, w.err }
func (w world) Targets(batchctx.Write) ([]syntax.DID, error)   { return w.reached, w.err }
func (w world) HasWrittenTo(did syntax.DID) (bool, error)      { return did == friend, w.err }

func (w world) Resolved(handle syntax.Handle) (syntax.DID, error) {
	if handle != "friend.test" {
		return "", errDown
	}
	return friend, nil
}

func compile(t testing.TB, rules ...Rule) Set {
	t.Helper()
	s, faults := Compile(rules)
	require.Empty(t, faults)
	return s
}

func post(text string) batchctx.Write  { return batchctx.Write{Kind: batchctx.KindPost, Text: text} }
func reply(text string) batchctx.Write { return batchctx.Write{Kind: batchctx.KindReply, Text: text} }

func judge(t *testing.T, when Conditions, w batchctx.Write, facts Facts) []Match {
	t.Helper()
	matches, err := compile(t, Rule{Name: "r", When: when, Then: Ask}).Judge(w, facts)
	require.NoError(t, err)
	return matches
}

// marked returns the parts of a text that conditions mark.
func marked(t *testing.T, when Conditions, w batchctx.Write) (parts []string) {
	t.Helper()
	for _, m := range judge(t, when, w, nil) {
		for _, mark := range m.Marks {
			parts = append(parts, w.Text[mark.Start:mark.End])
		}
	}
	return parts
}

func TestWordsAreFoundAsAReaderSeesThem(t *testing.T) {
	words := Conditions{Words: []string{"refund", "Money back", "90%", "返金", "ガス", "환불", "คืนเงิน", "straße", "café", "iade", "can't", "возврат", "💸", "か"}}
	for text, want := range map[string]string{
		"A REFUND, then.":                  "REFUND",
		"Ａ　ｒｅｆｕｎｄ！":                        "ｒｅｆｕｎｄ",
		"A 𝐫𝐞𝐟𝐮𝐧𝐝":                         "𝐫𝐞𝐟𝐮𝐧𝐝",
		"A re\u200bfu\u00adn\ufe0fd.":      "re\u200bfu\u00adn\ufe0fd",
		"\u202eA re\U000e0041fund\u200d":   "re\U000e0041fund",
		"full\u3164refund":                 "refund",
		"Our Refund™ plan":                 "Refund",
		"A refund² is due":                 "refund",
		"#refund":                          "refund",
		"_refund_":                         "refund",
		"The refund's late":                "refund",
		"Your money\u00a0\n BACK":          "money\u00a0\n BACK",
		"A money-back promise":             "money-back",
		"９０％ off":                          "９０％",
		"全額を返金します":                         "返金",
		"全額refundします":                      "refund",
		"ｶﾞｽです":                            "ｶﾞｽ",
		"환불해 드립니다":                         "환불",
		"เราจะคืนเงินให้":                  "คืนเงิน",
		"STRASSE":                          "STRASSE",
		"A CAFE\u200b\u0301.":              "CAFE\u200b\u0301",
		"İADE":                             "İADE",
		"We can’t":                         "can’t",
		"ВОЗВРАТ денег":                    "ВОЗВРАТ",
		"Here💸":                            "💸",
		"Nonrefundable, and no refunds.":   "",
		"pre\u200brefund":                  "",
		"Save money. Back soon. 190% cafe": "",
		"전환 불가":                            "",
		"か\u3099":                          "",
	} {
		assert.Equal(t, want, strings.Join(marked(t, words, post(text)), "|"), text)
	}
}

func TestAllThatAReaderSeesIsRead(t *testing.T) {
	withRecord := func(kind batchctx.Kind, record string) batchctx.Write {
		return batchctx.Write{Kind: kind, Record: []byte(record)}
	}
	for _, when := range []Conditions{{Words: []string{"refund"}}, {Pattern: `(?i)\brefund`}} {
		for name, w := range map[string]batchctx.Write{
			"a card's title":       {Kind: batchctx.KindPost, Text: "Look", Card: batchctx.Card{Title: "Refund"}},
			"a card's description": {Kind: batchctx.KindPost, Card: batchctx.Card{Description: "Refund"}},
			"an alt text":          {Kind: batchctx.KindPost, Images: []batchctx.Image{{}, {Alt: "A Refund"}}},
			"a video's alt text":   {Kind: batchctx.KindPost, Video: batchctx.Video{Alt: "Refund"}},
			"a tag":                withRecord(batchctx.KindPost, `{"tags":["Refund"]}`),
			"a profile":            withRecord(batchctx.KindRecord, `{"description":"Ask for a Refund"}`),
		} {
			matches := judge(t, when, w, nil)
			require.Len(t, matches, 1, name)
			assert.Equal(t, []string{"Refund"}, matches[0].Found, name)
			assert.Empty(t, matches[0].Marks, name)
		}
		assert.Empty(t, judge(t, when, withRecord(batchctx.KindRecord, `{"$type":"a.b.refund","refund":1,"subject":"did:web:refund.test"}`), nil))
	}
	assert.Equal(t, []string{"£５\u200b0"}, marked(t, Conditions{Pattern: `£\d\d`}, post("Only £５\u200b0!")))
	assert.Equal(t, []string{"…"}, marked(t, Conditions{Pattern: `…`}, post("Well…")))
}

func TestALinkIsJudgedByWhereItGoes(t *testing.T) {
	ours := Conditions{LinksExcept: []string{"Shop.example", "https://bücher.example/"}}
	for address, outside := range map[string]bool{
		"https://shop.example":                      false,
		"HTTP://WWW.SHOP.EXAMPLE.:8080/a?b=c.com/d": false,
		"https://xn--bcher-kva.example/":            false,
		"https://shop.example.evil.test":            true,
		"https://shop.example@evil.test":            true,
		"https://shop.example:x@evil.test":          true,
		"https://evilshop.example":                  true,
		"https://evil.test/shop.example":            true,
		"https://evil.test#.shop.example":           true,
		`https://evil.test\@shop.example`:           true,
		`https://evil.test\.shop.example`:           true,
		"https://shоp.example":                      true, // with a Cyrillic о
		"ftp://shop.example/":                       true,
	} {
		facet := post("shop.com")
		facet.Facets = []batchctx.Facet{{End: len(facet.Text), Link: address}}
		assert.Equal(t, outside, judge(t, ours, facet, nil) != nil, "a facet to %s", address)
		card := batchctx.Write{Kind: batchctx.KindPost, Card: batchctx.Card{URI: address}}
		assert.Equal(t, outside, judge(t, ours, card, nil) != nil, "a card to %s", address)
	}
	for text, want := range map[string]string{
		"See https://shop.example/a and https://shop.example@evil.test.":                                       "https://shop.example@evil.test",
		"See evil.com, or shop.example/menu":                                                                   "evil.com",
		"See ｅｖｉｌ．ｃ\u200bｏｍ":                                                                                   "ｅｖｉｌ．ｃ\u200bｏｍ",
		"詳しくはevil.comへ":                                                                                        "evil.com",
		"詳しくはshop.example/menuへ":                                                                               "",
		`"a.com" “b.com” [c.com] **d.com** see:e.com _f.com_ 👉g.com <h.com> so...i.com`:                        "a.com|b.com|c.com|d.com|e.com|f.com|g.com|h.com|i.com",
		`"me@mail.com" <jo.me+shop@mail.com> mail:jo.me@mail.com "main.py" my_file.info "@reader.bsky.social"`: "",
		"See 日本語.jp/pay":                                                                                       "日本語.jp",
		"See:EVIL.COM/pay":                                                                                     "EVIL.COM",
		"At shop.example.evil.test/pay":                                                                        "shop.example.evil.test",
		"No link. Node.js/Deno, @reader.bsky.social, me@mail.com, 1.5/2":                                       "",
	} {
		assert.Equal(t, want, strings.Join(marked(t, ours, post(text)), "|"), text)
	}
}

func TestAListInOnePhraseAndAPatternInSlashesAreRefused(t *testing.T) {
	for _, phrase := range []string{"refund, discount", "refund,", "a;b", "a|b", "100|200", "100, 200", "返金、割引", "返金，割引", "خصم، استرداد", "refund\ndiscount"} {
		assert.ErrorContains(t, loadError(Conditions{Words: []string{phrase}}), "its own quotes", phrase)
	}
	assert.NoError(t, loadError(Conditions{Words: []string{"$1,000,000", ";)", "|", "refund\n"}}))
	for _, pattern := range []string{"/refund/i", "/refund|discount/gi", "/deals/"} {
		assert.ErrorContains(t, loadError(Conditions{Pattern: pattern}), "no slashes round it", pattern)
	}
	for _, pattern := range []string{"[/]deals/", "/deals/today", "/deals"} {
		assert.NoError(t, loadError(Conditions{Pattern: pattern}), pattern)
	}
}

func TestAWrittenDomainCountsAndProseDoesNot(t *testing.T) {
	ours := Conditions{LinksExcept: []string{"shop.example", "shop.com", "bücher.pl", "магазин.рф"}}
	for text, want := range map[string]string{
		"Buy at RIVAL.COM":                               "RIVAL.COM",
		"BUY AT RIVAL.COM, Rival.ORG OR RIVAL.CO.UK":     "RIVAL.COM|Rival.ORG|RIVAL.CO.UK",
		"Try RIVAL.DE, or RIVAL.NET, or ПРИМЕР.РФ":       "RIVAL.DE|RIVAL.NET|ПРИМЕР.РФ",
		"Kup na sklep.pl":                                "sklep.pl",
		"Kaufen bei bücher.de.":                          "bücher.de",
		"Купить на пример.рф":                            "пример.рф",
		"At xn--e1afmkfd.xn--p1ai":                       "xn--e1afmkfd.xn--p1ai",
		"Shop →rival.com, €5+other.de":                   "rival.com|other.de",
		"ftp://rival.com":                                "rival.com",
		"sftp://shop.com:x@rival.sh":                     "rival.sh",
		"At 9gag.com or rival.com.py":                    "9gag.com|rival.com.py",
		"At www.rival.rs, rival.md/a, Www.Rival.De-Shop": "www.rival.rs|rival.md/a|Www.Rival.De",
		"At shop.example@evil.test/pay":                  "evil.test",
		"At www.مثال.مصر":                                "www.مثال.مصر",
	} {
		assert.Equal(t, want, strings.Join(marked(t, ours, post(text)), "|"), text)
	}
	for _, text := range []string{
		"SHOP.COM, →shop.com, ftp://shop.com, BÜCHER.PL, www.bücher.pl, магазин.рф",
		`"shop.com/run.pl?from=rival.com" "shop.com?from=rival.com" shop.example/a.info`,
		"The end.It was good.Buy now. Obrigado.Com certeza. Всё.Москва ждёт. In the USA.It is",
		"THANKS.CALL US. We are SOLD OUT.NO MORE",
		"See main.py, README.md, or README.MD, résumé.zip, Straße.pdf, .env.prod, src/run.pl and my_run.pl",
		"v1.2.3, 1.2.dev, at 10.am, or 10.AM, the 2nd.place, e.g. the U.S.A., in ASP.NET or Json.NET",
		"JO@MAIL.COM, józef.pl@bücher.de, jo@пример.рф, @bücher.de, #sklep.pl",
		"ドメインは.comです 你好.中国 감사합니다.삼성 ขอบคุณ.ไทย यह है.भारत شكرا.مصر",
		"Été.so-called, café.in_stock",
	} {
		assert.Empty(t, marked(t, ours, post(text)), text)
	}
}

func loadError(when Conditions) error {
	if _, faults := Compile([]Rule{{Name: "r", Then: Ask, When: when}}); faults != nil {
		return faults[0].Err
	}
	return nil
}

func TestAWordBoundaryBesideALetterOutsideASCIIIsRefused(t *testing.T) {
	for _, pattern := range []string{
		`(?i)\bскидка\b|\bcafé\b`, `\bcafé\b`, `\bcafés?\b`, `\b(sale|élan)`, `(?:^|\b)скидка`, `\b[a-zа-я]+`, `\pL{9}\b`, `\b返金`, `वापसी\b`, `\Bка`,
	} {
		assert.ErrorContains(t, loadError(Conditions{Pattern: pattern}), "only ASCII", pattern)
	}
	for _, pattern := range []string{
		`(?i)\b[a-z]+s\b`, `\bnaïve\b`, `\bcafé`, `\bsale\b|скидка`, `\bAI\bの`, `\b\d+\b ?€`, `(?i)\b\w+\b\W`, `\b[^é]+\b`, `\b\S.\b`, `\\bскидка`,
	} {
		assert.NoError(t, loadError(Conditions{Pattern: pattern}), pattern)
	}
	remedy := Conditions{Pattern: `(?i)(?:^|\PL)(?:скидка|café)(?:\PL|$)`}
	assert.NotEmpty(t, judge(t, remedy, post("Скидка!"), nil))
	assert.Empty(t, judge(t, remedy, post("Two cafés"), nil))
}

func TestDecorationMakesNoDifferenceAndSpellingDoes(t *testing.T) {
	words := Conditions{Words: []string{"refund", "money back", "sale", "café", "استرداد", "🅰️", "1️⃣", "ป่า", "कल", "か"}}
	after := func(mark, text string) string { return strings.Join(strings.Split(text, ""), mark) + mark }
	for _, word := range []string{
		after("\u0332", "refund"), after("\u0336", "money back"), after("\u035f", "café"), after("\u20e0", "sale"), after("\u0489", "sale"),
		"ʀᴇꜰᴜɴᴅ", "Mᴏɴᴇʏ ʙᴀᴄᴋ", "ᴄᴀꜰᴇ\u0301", "🆁🅴🅵🆄🅽🅳", "🅡🅔🅕🅤🅝🅓", "🆂🅰\ufe0f🅻🅴", "⒮⒜⒧⒠", "استـــرداد",
	} {
		assert.Equal(t, []string{word}, marked(t, words, post("Now "+word+"!")), word)
	}
	assert.Equal(t, []string{"refund"}, marked(t, words, post("🅿️refund")))
	assert.Empty(t, marked(t, words, post("A cafe, 1 réfund, salé, ɴᴏɴʀᴇꜰᴜɴᴅ, ปา ป้า कुल कल् が 🇸🇦🇱🇪")))

	ours := Conditions{LinksExcept: []string{"shop.com"}}
	for _, address := range []string{"ʀɪᴠᴀʟ.ᴄᴏᴍ", "https://shᴏp.com", "https://sho\u0332p.com"} {
		assert.Equal(t, []string{address}, marked(t, ours, post(address)), address)
	}
	assert.Empty(t, marked(t, ours, post("https://shop.com/استـــرداد")))
}

func TestQuotationMarksRoundOrBetweenWordsAreRefused(t *testing.T) {
	for _, phrase := range []string{
		"“refund”", "refund” “discount", "refund”“discount", "‘refund’", "refund’ ‘discount", "„Rabatt“", "« remise »", "「返金」", `"refund"`, "'refund'", "“refund", "refund”",
	} {
		assert.ErrorContains(t, loadError(Conditions{Words: []string{phrase}}), "quotation marks", phrase)
		assert.ErrorContains(t, loadError(Conditions{ParentWords: []string{phrase}}), "quotation marks", phrase)
	}
	assert.NoError(t, loadError(Conditions{Words: []string{"can’t", "’tis", "kids’", "rock ’n’ roll", `12"`, "12” pizza", "12'' pizza", "ООО «Ромашка»", `ש"ח`, "“", "“”"}}))
}

func TestEachCondition(t *testing.T) {
	follow := batchctx.Write{Kind: batchctx.KindFollow, Collection: "app.bsky.graph.follow"}
	picture := batchctx.Write{Kind: batchctx.KindPost, Images: []batchctx.Image{{}}}
	video := batchctx.Write{Kind: batchctx.KindPost, Video: batchctx.Video{CID: "bafkvideo"}}
	quote := batchctx.Write{Kind: batchctx.KindPost, Quote: batchctx.Ref{URI: "at://did:plc:friend/app.bsky.feed.post/1"}}
	mention := batchctx.Write{Kind: batchctx.KindPost, Facets: []batchctx.Facet{{Mention: friend.String()}}}
	card := batchctx.Write{Kind: batchctx.KindPost, Card: batchctx.Card{URI: "https://shop.example"}}
	type writes = []batchctx.Write
	for name, c := range map[string]struct {
		when          Conditions
		match, others writes
	}{
		"kinds":        {Conditions{Kinds: []batchctx.Kind{"reply", "follow"}}, writes{reply("a"), follow}, writes{post("a")}},
		"collections":  {Conditions{Collections: []string{follow.Collection}}, writes{follow}, writes{post("a")}},
		"shorter-than": {Conditions{ShorterThan: 3}, writes{post("a👨‍👩‍👧")}, writes{post("abc"), follow, picture}},
		"longer-than":  {Conditions{LongerThan: 2}, writes{post("abc")}, writes{post("a👨‍👩‍👧"), follow}},
		"pattern":      {Conditions{Pattern: "."}, writes{post("a")}, writes{follow, {Kind: batchctx.KindDelete}}},
		"link":         {Conditions{Has: []Feature{Link}}, writes{card, post("a.com")}, writes{picture, mention}},
		"media":        {Conditions{Has: []Feature{Image, Video}}, writes{picture, video}, writes{card, quote}},
		"people":       {Conditions{Has: []Feature{Mention, Quote}}, writes{mention, quote}, writes{card, video}},
		"two at once":  {Conditions{Kinds: []batchctx.Kind{"reply"}, ShorterThan: 3}, writes{reply("a")}, writes{post("a"), reply("abc")}},
	} {
		for _, w := range c.match {
			assert.NotEmpty(t, judge(t, c.when, w, nil), "%s: %+v", name, w)
		}
		for _, w := range c.others {
			assert.Empty(t, judge(t, c.when, w, nil), "%s: %+v", name, w)
		}
	}
}

func TestConditionsOnFacts(t *testing.T) {
	angry := Conditions{ParentWords: []string{"lawyer"}}
	assert.Equal(t, []string{"LAWYER"}, judge(t, angry, reply("Sorry."), world{parent: "My LAWYER will call."})[0].FoundInParent)
	assert.Empty(t, judge(t, angry, reply("A lawyer?"), world{parent: "Hello."}))
	assert.Empty(t, judge(t, angry, post("A lawyer?"), world{err: errDown}))

	for _, c := range []struct {
		reached              []syntax.DID
		to, stranger, allMet bool
	}{
		{nil, false, false, false},
		{[]syntax.DID{friend}, true, false, true},
		{[]syntax.DID{stranger}, false, true, false},
		{[]syntax.DID{friend, stranger}, true, true, false},
	} {
		matches := func(when Conditions) bool { return judge(t, when, reply("Hi"), world{reached: c.reached}) != nil }
		assert.Equal(t, c.to, matches(Conditions{To: []string{"@Friend.test"}}), c.reached)
		assert.Equal(t, c.to, matches(Conditions{To: []string{friend.String()}}), c.reached)
		assert.Equal(t, c.stranger, matches(Conditions{Stranger: new(true)}), c.reached)
		assert.Equal(t, c.allMet, matches(Conditions{Stranger: new(false)}), c.reached)
	}
}

func TestAFactThatCannotBeHadIsAnErrorOnlyWhereItMatters(t *testing.T) {
	s := compile(t,
		Rule{Name: "angry", When: Conditions{ParentWords: []string{"lawyer"}, LongerThan: 5}, Unless: &Conditions{Words: []string{"thanks"}}, Then: Ask},
		Rule{Name: "money", When: Conditions{Words: []string{"refund"}}, Unless: &Conditions{To: []string{"gone.test"}}, Then: Refuse},
	)
	assert.Equal(t, Needs{AnsweredTexts: true, Handles: []syntax.Handle{"gone.test"}}, s.Needs)
	for _, text := range []string{"Hi", "Thanks a lot"} {
		_, err := s.Judge(reply(text), world{err: errDown})
		require.NoError(t, err, text)
	}
	_, err := s.Judge(reply("We are sorry."), world{err: errDown})
	require.ErrorIs(t, err, errDown)
	require.ErrorContains(t, err, `"angry"`)

	matches, err := s.Judge(reply("A refund."), world{parent: "lawyer", reached: []syntax.DID{friend}})
	require.ErrorContains(t, err, `"money"`)
	assert.Equal(t, "angry", matches[0].Name)
}

func TestTheStrictestRuleComesFirstInAnyOrder(t *testing.T) {
	word := func(w string) Conditions { return Conditions{Words: []string{w}} }
	rules := []Rule{
		{Name: "short", When: Conditions{ShorterThan: 60}, Unless: &Conditions{Has: []Feature{Link}, Words: []string{"see"}}, Then: Send},
		{Name: "soon", When: word("sale"), Then: Delay, After: time.Minute},
		{Name: "later", When: word("sale"), Then: Delay, After: time.Hour},
		{Name: "money", When: word("refund"), Then: Ask},
		{Name: "rude", When: word("idiot"), Then: Refuse, Advice: "be kind"},
	}
	for range 2 {
		slices.Reverse(rules)
		for text, want := range map[string][]string{
			"At a.com":               {"short"},
			"See a.com":              nil,
			"A sale":                 {"later", "soon", "short"},
			"No sale refund, idiot.": {"rude", "money", "later", "soon", "short"},
		} {
			matches, err := compile(t, rules...).Judge(post(text), nil)
			require.NoError(t, err)
			var names []string
			for _, m := range matches {
				names = append(names, m.Name)
			}
			assert.Equal(t, want, names, text)
		}
	}
}

func TestFaultsNameTheirKey(t *testing.T) {
	refund := Conditions{Words: []string{"refund"}}
	for want, r := range map[string]Rule{
		"name: another rule":                  {Name: "First", Then: Ask},
		"then: there is no choice":            {Name: "r", Then: "hold"},
		"then: with no condition":             {Name: "r", Then: Send},
		"after: ":                             {Name: "r", Then: Delay},
		"words: \"\\u200b\" must have":        {Name: "r", Then: Ask, When: Conditions{Words: []string{"\u200b"}}},
		"words: \"refund*\" is no wildcard":   {Name: "r", Then: Ask, When: Conditions{Words: []string{"refund*"}}},
		"pattern: error parsing":              {Name: "r", Then: Ask, When: Conditions{Pattern: "("}},
		"pattern: it matches even":            {Name: "r", Then: Ask, When: Conditions{Pattern: "sale|"}},
		"pattern: put a pattern":              {Name: "r", Then: Ask, When: Conditions{Pattern: "\bsale\b"}},
		"links-except: ":                      {Name: "r", Then: Ask, When: Conditions{LinksExcept: []string{"social.example/shop"}}},
		"unless.has: there is no choice":      {Name: "r", Then: Ask, Unless: &Conditions{Has: []Feature{"links"}}},
		"shorter-than: no text":               {Name: "r", Then: Ask, When: Conditions{ShorterThan: 5, LongerThan: 9}},
		"matches: the rule does not match":    {Name: "r", Then: Ask, When: refund, Matches: []string{"Refunds for all."}},
		"passes: the rule matches \"Refund\"": {Name: "r", Then: Ask, When: refund, Passes: []string{"Hello", "Refund"}},
		"matches: examples are texts":         {Name: "r", Then: Ask, When: Conditions{Stranger: new(true)}, Matches: []string{"Hi"}},
	} {
		s, faults := Compile([]Rule{{Name: "first", Then: Ask}, r})
		assert.Empty(t, s.Rules)
		require.Len(t, faults, 1, want)
		assert.Equal(t, 1, faults[0].Rule)
		assert.Contains(t, fmt.Sprintf("%s: %v", strings.Join(faults[0].Key, "."), faults[0].Err), want)
	}
}

func TestExamplesTestWhatATextCanShow(t *testing.T) {
	compile(t,
		Rule{
			Name: "small talk", Then: Send, Matches: []string{"Thanks!"}, Passes: []string{"See a.com", strings.Repeat("long ", 20)},
			When: Conditions{Kinds: []batchctx.Kind{"message"}, ShorterThan: 60, Stranger: new(false)}, Unless: &Conditions{Has: []Feature{Link, Image}},
		},
		Rule{Name: "angry", Then: Ask, When: Conditions{ParentWords: []string{"lawyer"}}, Matches: []string{"My lawyer"}, Passes: []string{"Hello"}},
		Rule{Name: "money", Then: Ask, When: Conditions{Words: []string{"refund"}}, Unless: &Conditions{To: []string{"friend.test"}}, Matches: []string{"A refund"}},
	)
}

func FuzzMarksStayInsideTheText(f *testing.F) {
	f.Add("Ａ re\u200bfund at ｅｖｉｌ.com/x ｶﾞｽ 환 불 ﷺ\u0301")
	f.Add("a" + strings.Repeat("\u0301", 100) + "\xff\u200b")
	s := compile(f, Rule{Name: "w", When: Conditions{Words: []string{"refund", "환 불"}}, Then: Ask},
		Rule{Name: "p", When: Conditions{Pattern: `\pL|\b`}, Then: Ask}, Rule{Name: "l", When: Conditions{LinksExcept: []string{"a.test"}}, Then: Ask})
	f.Fuzz(func(t *testing.T, text string) {
		matches, err := s.Judge(post(text), nil)
		require.NoError(t, err)
		for _, m := range matches {
			for _, mark := range m.Marks {
				require.True(t, utf8.ValidString(text[mark.Start:mark.End]) || !utf8.ValidString(text))
			}
		}
	})
}

// manyRules returns 100 rules with 5,000 words in all.
func manyRules() []Rule {
	rules := make([]Rule, 100)
	for i := range rules {
		rules[i] = Rule{Name: fmt.Sprint("rule ", i), Then: Ask}
		for j := range 50 {
			rules[i].When.Words = append(rules[i].When.Words, []string{"word", "the word", "返金"}[j%3]+fmt.Sprint(i*50+j))
		}
	}
	rules[0].When.Words[0], rules[0].When.Words[1] = "bread", "パン"
	rules[0].Unless = &Conditions{LinksExcept: []string{"shop.example"}}
	return rules
}

// Each post is nearly 300 characters long, and one rule matches it.
func BenchmarkJudge(b *testing.B) {
	s := compile(b, manyRules()...)
	for name, text := range map[string]string{
		"English":  strings.Repeat("The bread is out of the oven at nine, and it’s £4. ", 5) + "See https://shop.example/menu for the rest.",
		"Japanese": strings.Repeat("本日のパンは９時に焼き上がります！", 17),
	} {
		b.Run(name, func(b *testing.B) {
			w := post(text)
			w.Record = fmt.Appendf(nil, `{"text":%q}`, text)
			for b.Loop() {
				_, _ = s.Judge(w, nil)
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	rules := manyRules()
	for b.Loop() {
		compile(b, rules...)
	}
}
