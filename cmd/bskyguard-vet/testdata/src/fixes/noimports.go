package fixes

func reset(b *bot) { b.client.Client = nil } // want `removes the guard`
