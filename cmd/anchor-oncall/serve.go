package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/console"
	"github.com/anchor-harness/anchor/oncall/serverless"
)

func serveCommand() *cobra.Command {
	var (
		s      settings
		listen string
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Take Alertmanager's webhooks, act on them, and serve the console",
		Example: `  anchor-oncall serve --db oncall.db --runbook runbook.toml --password-dir passwords
  anchor-oncall serve --db postgres://localhost/oncall --runbook runbook.toml --password-secrets oncall/ --embedder bedrock`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.withConsole(cmd.Context(), func(agent *oncall.Agent, handler http.Handler) error {
				listener, err := net.Listen("tcp", listen)
				if err != nil {
					return err
				}
				if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
					s.logger.Warn("listening beyond loopback without TLS: put a TLS proxy in front, or the tokens travel unencrypted")
				}
				fmt.Fprintf(cmd.OutOrStdout(), "anchor-oncall: console at http://%s\n", listener.Addr())
				return serve(cmd.Context(), agent, handler, listener)
			})
		},
	}
	s.agentFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8470", "the `address` of the console and the webhook")
	return cmd
}

func serve(ctx context.Context, agent *oncall.Agent, handler http.Handler, listener net.Listener) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return agent.Run(ctx) })
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		<-ctx.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // a webhook that is cut off was not acknowledged, and comes again
		return server.Close()
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func lambdaCommand() *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use:     "lambda",
		Short:   "Run as an AWS Lambda function, which is the default there",
		Example: `  anchor-oncall lambda --runbook runbook.toml --settings-secret oncall-settings --password-secrets oncall/`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if isURL, _ := dburl.IsURL(s.db); !isURL || s.passwordDir != "" {
				return errors.New("a function's files do not last: give a postgres:// URL as the database, and no --password-dir")
			}
			return s.withConsole(cmd.Context(), func(agent *oncall.Agent, handler http.Handler) error {
				lambda.StartHandlerFunc(serverless.Function{Agent: agent, Handler: handler, Logger: s.logger}.Invoke)
				return nil
			})
		},
	}
	s.agentFlags(cmd)
	return cmd
}

func (s *settings) withConsole(ctx context.Context, use func(*oncall.Agent, http.Handler) error) error {
	config := console.Config{Token: s.variable("TOKEN"), WebhookToken: s.variable("WEBHOOK_TOKEN"), Logger: s.logger}
	if err := console.CheckTokens(config.Token, config.WebhookToken); err != nil {
		return fmt.Errorf("%w: set %[2]sTOKEN and %[2]sWEBHOOK_TOKEN, each to the output of `openssl rand -hex 16`", err, envPrefix)
	}
	agent, db, err := s.openAgent(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	config.Agent = agent
	handler, err := console.New(config)
	if err != nil {
		return err
	}
	return use(agent, handler)
}
