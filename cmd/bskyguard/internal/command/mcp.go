package command

import (
	"context"

	"github.com/urfave/cli/v3"
)

func (a *app) mcpCommand() *cli.Command {
	return &cli.Command{
		Name: "mcp", Usage: "serve the MCP tools over standard input and output", Action: a.mcp, Flags: serviceFlags(),
		Description: "It logs in itself, so whoever starts it holds the account's password. To keep that from the agent, use /mcp of serve.",
	}
}

func (a *app) mcp(ctx context.Context, cmd *cli.Command) error {
	login, err := a.credentials()
	if err != nil {
		return err
	}
	s, err := a.startService(ctx, cmd, login, cmd.String("policy"), env(envAgentPassword), env(envOwnerPassword))
	if err != nil {
		return err
	}
	return s.run(ctx, func(ctx context.Context) error { return s.tools().ServeStream(ctx, a.stdin, a.stdout) })
}
