package amazon

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/anchor-harness/anchor/protocol"
)

const titanModel = "amazon.titan-embed-text-v2:0"

// Titan is a [protocol.Embedder] on Amazon Titan Text Embeddings V2. The SDK's
// retries stay on, since embedding twice does no harm.
type Titan struct{ client *bedrockruntime.Client }

// NewTitan returns the embedder. It makes no request.
func NewTitan(config aws.Config) Titan { return Titan{bedrockruntime.NewFromConfig(config)} }

// Model implements [protocol.Embedder].
func (Titan) Model() string { return titanModel }

type titanRequest struct {
	Text       string `json:"inputText"`
	Dimensions int    `json:"dimensions"`
	Normalize  bool   `json:"normalize"`
}

// Embed implements [protocol.Embedder].
func (t Titan) Embed(ctx context.Context, text string) (protocol.Vector, error) {
	body, err := json.Marshal(titanRequest{text, protocol.Dimensions, true})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // the SDK sets no read timeout
	defer cancel()
	out, err := t.client.InvokeModel(ctx, &bedrockruntime.InvokeModelInput{
		ModelId: new(titanModel), ContentType: new("application/json"), Accept: new("application/json"), Body: body,
	})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Embedding protocol.Vector `json:"embedding"`
	}
	if err = json.Unmarshal(out.Body, &reply); err == nil {
		err = reply.Embedding.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("read Bedrock's reply: %w", err)
	}
	return reply.Embedding, nil
}
