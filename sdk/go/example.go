// Logs in, opens a ledger, pays, retries, pages and is refused.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"example/partida"
)

func main() {
	ctx := context.Background()
	api := logIn(ctx)

	acme := partida.NewOrganization{LegalName: "Acme", LegalDocument: "1"}
	org := ok(api.CreateOrganizationWithResponse(ctx, acme)).JSON201.ID
	ledger := ok(api.CreateLedgerWithResponse(ctx, org, partida.NewLedger{Name: "Main"})).JSON201.ID
	dollar := partida.NewAsset{Name: "US dollar", Type: "currency", Code: "USD", Scale: new(int16(2))}
	ok(api.CreateAssetWithResponse(ctx, org, ledger, dollar))
	for _, alias := range []string{"@wallet", "@shop"} {
		ok(api.CreateAccountWithResponse(ctx, org, ledger, partida.NewAccount{Alias: &alias, AssetCode: "USD", Type: "deposit"}))
	}

	pay := func(key, from, to, value string) (*partida.CreateTransactionResponse, error) {
		amount := &partida.LegAmount{Asset: "USD", Value: value}
		send := partida.Transfer{
			Asset:      "USD",
			Value:      value,
			Source:     partida.Source{From: []partida.Leg{{AccountAlias: from, Amount: amount}}},
			Distribute: partida.Distribute{To: []partida.Leg{{AccountAlias: to, Amount: amount}}},
		}
		headers := &partida.CreateTransactionParams{XIdempotency: &key}
		return api.CreateTransactionWithResponse(ctx, org, ledger, headers, partida.NewTransaction{Send: send})
	}

	ok(pay("deposit-1", "@external/USD", "@wallet", "100"))
	paid := ok(pay("order-1", "@wallet", "@shop", "30.25")).JSON201
	fmt.Println("paid", paid.Amount)

	// After a timeout, a 429 or a 5xx, send the same request with the same key. It posts at most once.
	retry := ok(pay("order-1", "@wallet", "@shop", "30.25"))
	replayed := retry.HTTPResponse.Header.Get("X-Idempotency-Replayed")
	fmt.Printf("retried: replayed %s, same transaction %t\n", replayed, retry.JSON201.ID == paid.ID)

	ok(pay("order-2", "@wallet", "@shop", "0.1"))
	query := &partida.ListTransactionsParams{Limit: new(2)}
	for {
		page := ok(api.ListTransactionsWithResponse(ctx, org, ledger, query)).JSON200
		fmt.Print("page:")
		for _, transaction := range page.Items {
			fmt.Print(" ", transaction.Amount)
		}
		fmt.Println()
		if query.Cursor = page.NextCursor; query.Cursor == nil {
			break
		}
	}

	answer, err := pay("order-3", "@wallet", "@shop", "500")
	if err != nil {
		log.Fatal(err)
	}
	if refusal := answer.JSONDefault; refusal != nil {
		fmt.Println("refused:", answer.StatusCode(), refusal.Code, refusal.Title)
	}

	balances := ok(api.ListBalancesByAliasWithResponse(ctx, org, ledger, "@wallet")).JSON200
	fmt.Println("wallet has", balances.Items[0].Available)
}

func logIn(ctx context.Context) *partida.ClientWithResponses {
	var bearer string
	authorize := partida.WithRequestEditorFn(func(_ context.Context, request *http.Request) error {
		request.Header.Set("Authorization", bearer)
		return nil
	})
	api, err := partida.NewClientWithResponses(cmp.Or(os.Getenv("PARTIDA_URL"), "http://127.0.0.1:3002"), authorize)
	if err != nil {
		log.Fatal(err)
	}
	bearer = "Bearer " + ok(api.CreateTokenWithResponse(ctx, partida.TokenRequest{
		GrantType:    "client_credentials",
		ClientID:     os.Getenv("PARTIDA_CLIENT_ID"),
		ClientSecret: os.Getenv("PARTIDA_CLIENT_SECRET"),
	})).JSON200.AccessToken
	return api
}

// ok ends the program if there is no answer, or if the answer is a refusal.
func ok[R interface{ GetJSONDefault() *partida.Error }](response R, err error) R {
	if err != nil {
		log.Fatal(err)
	}
	if refusal := response.GetJSONDefault(); refusal != nil {
		log.Fatal(refusal.Code, " ", refusal.Message)
	}
	return response
}
