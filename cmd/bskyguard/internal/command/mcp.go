package command

import (
	"context"
	"log/slog"

	"github.com/urfave/cli/v3"
)

func (a *app) mcpCommand() *cli.Command {
	return &cli.Command{
		Name: "mcp", Usage: "serve the MCP tools over standard input and output", Action: a.mcp, Flags: serviceFlags(),
		Description: "It logs in itself, so whoever starts it holds the account's password. To keep that from the agent, use /mcp of serve.",
	}
}

func (a *app) mcp(ctx context.Context, cmd *cli.Command) error {
	account, err := a.account()
	if err != nil {
		return err
	}
	if !isSetUp(account) {
		account.Policy = cmd.String("policy")
	}
	s, err := a.newService(ctx, cmd, a.logger(slog.LevelInfo), account, true)
	if err != nil {
		return err
	}
	if err := a.startServices(ctx, cmd, []*service{s}, env(envAgentPassword), env(envOwnerPassword)); err != nil {
		return err
	}
	stop := a.runServices(ctx, []*service{s})
	defer stop()
	return s.tools().ServeStream(ctx, a.stdin, a.stdout)
}
