package mutation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const gremlinsModule = "github.com/go-gremlins/gremlins/cmd/gremlins@v0.6.0"

// Examples run even after -failfast has stopped the tests, and one that hangs would turn a kill into a timeout.
const skipExamples = "-skip=^Example"

// swaps is what gremlins puts in an operator's place, for each kind of mutant that is on.
var swaps = map[string]map[token.Token]token.Token{
	"ARITHMETIC_BASE":       {token.ADD: token.SUB, token.SUB: token.ADD, token.MUL: token.QUO, token.QUO: token.MUL, token.REM: token.MUL},
	"CONDITIONALS_BOUNDARY": {token.GEQ: token.GTR, token.GTR: token.GEQ, token.LEQ: token.LSS, token.LSS: token.LEQ},
	"CONDITIONALS_NEGATION": {token.EQL: token.NEQ, token.NEQ: token.EQL, token.GEQ: token.LSS, token.GTR: token.LEQ, token.LEQ: token.GTR, token.LSS: token.GEQ},
	"INCREMENT_DECREMENT":   {token.INC: token.DEC, token.DEC: token.INC},
	"INVERT_ASSIGNMENTS":    {token.ADD_ASSIGN: token.SUB_ASSIGN, token.SUB_ASSIGN: token.ADD_ASSIGN, token.MUL_ASSIGN: token.QUO_ASSIGN, token.QUO_ASSIGN: token.MUL_ASSIGN, token.REM_ASSIGN: token.REM_ASSIGN},
	"INVERT_LOGICAL":        {token.LAND: token.LOR, token.LOR: token.LAND},
	"INVERT_LOOPCTRL":       {token.BREAK: token.CONTINUE, token.CONTINUE: token.BREAK},
}

// Gremlins runs gremlins on one package, without those below it, and returns
// what became of each mutant. root is the module's directory, and pkg a directory
// in it, named as its package is. The work is done on a copy, on GOMAXPROCS workers.
//
// Two of gremlins' answers are checked again. It does not run a mutant outside
// Go's coverage blocks, which leave out every `case` line; those are run here.
// And it takes one that does not compile for killed; those are left out.
func Gremlins(ctx context.Context, root, pkg string) (Score, error) {
	pkg = path.Clean(filepath.ToSlash(pkg))
	work, err := os.MkdirTemp("", "gremlins-")
	if err != nil {
		return Score{}, err
	}
	defer os.RemoveAll(work)
	tree := filepath.Join(work, "tree")
	if err := copyModule(ctx, tree, root, pkg); err != nil {
		return Score{}, err
	}
	// This also fills the build cache, so that gremlins' timeout follows from the tests' own time.
	runner := &Runner{Dir: tree, Flags: []string{"-cover", skipExamples}, Timeout: 10 * time.Minute}
	if err := runner.test(ctx, "./"+pkg, "", nil); err != nil {
		return Score{}, fmt.Errorf("%w: %w", ErrBaseline, err)
	}
	report, err := unleash(ctx, work, tree, pkg)
	if err != nil {
		return Score{}, err
	}
	return (&Runner{Dir: tree, Flags: []string{skipExamples}}).score(ctx, pkg, report)
}

func unleash(ctx context.Context, work, tree, pkg string) (report []byte, err error) {
	install := goCommand(ctx, work, "", "go", "install", gremlinsModule)
	install.Env = append(install.Env, "GOBIN="+work)
	if output, err := install.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("install gremlins: %w\n%s", err, output)
	}
	reportPath := filepath.Join(work, "report.json")
	output, err := goCommand(ctx, tree, skipExamples, filepath.Join(work, "gremlins"), "unleash", "./"+pkg,
		"--output", reportPath, "--exclude-files", "/", "--timeout-coefficient", "10",
		"--workers", strconv.Itoa(runtime.GOMAXPROCS(0)),
		// Inverting negatives would only repeat the swap of - for +.
		"--invert-logical", "--invert-assignments", "--invert-loopctrl", "--invert-negatives=false",
	).CombinedOutput()
	if err == nil {
		// With no mutants, or after an interrupt, gremlins exits 0 and writes nothing.
		report, err = os.ReadFile(reportPath)
	}
	if err != nil {
		return nil, fmt.Errorf("gremlins gave no report: %w\n%s", err, excerpt(string(output)))
	}
	return report, nil
}

// gremlin is one mutant in gremlins' report.
type gremlin struct {
	Type, Status string
	Line, Column int
}

func (r *Runner) score(ctx context.Context, pkg string, reportJSON []byte) (Score, error) {
	var report struct {
		Files []struct {
			Name      string `json:"file_name"`
			Mutations []gremlin
		}
	}
	if err := json.Unmarshal(reportJSON, &report); err != nil {
		return Score{}, fmt.Errorf("read gremlins' report: %w", err)
	}
	tally := &tally{Score: Score{Package: pkg}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range report.Files {
		for _, g := range file.Mutations {
			group.Go(func() error { return r.review(ctx, tally, path.Join(pkg, file.Name), g) })
		}
	}
	err := group.Wait()
	return tally.sorted(), err
}

func (r *Runner) review(ctx context.Context, tally *tally, file string, g gremlin) error {
	absolute, err := filepath.Abs(filepath.Join(r.Dir, file))
	if err != nil {
		return err
	}
	source, err := os.ReadFile(absolute)
	if err != nil {
		return err
	}
	mutated, line, err := g.apply(string(source))
	if err != nil {
		return fmt.Errorf("%s:%d:%d: %w", file, g.Line, g.Column, err)
	}
	files, pkg := map[string]string{absolute: mutated}, "./"+path.Dir(file)

	outcome := ErrSurvived
	switch g.Status {
	case "LIVED":
	case "KILLED":
		outcome = errFailed
		// One comparison or logical operator in another's place always compiles.
		if !strings.HasPrefix(g.Type, "CONDITIONALS") && g.Type != "INVERT_LOGICAL" {
			if _, ok, err := r.withOverlay(ctx, files, "build", "-o", os.DevNull, pkg); err != nil {
				return err
			} else if !ok {
				outcome = ErrBuild
			}
		}
	case "NOT COVERED", "TIMED OUT", "NOT VIABLE":
		outcome = r.test(ctx, pkg, "", files)
	default:
		return fmt.Errorf("%s:%d:%d: gremlins left the mutant %s", file, g.Line, g.Column, g.Status)
	}
	return tally.add(Survivor{File: file, Line: g.Line, Column: g.Column, Code: line}, outcome)
}

// apply returns the source with the mutant's operator swapped, and the line that
// changed. Like gremlins, it swaps in the syntax tree, where the operands stay the same.
func (g gremlin) apply(source string) (mutated, line string, err error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, parser.ParseComments)
	if err != nil {
		return "", "", err
	}
	for node := range ast.Preorder(file) {
		operator, pos := operatorOf(node)
		if at := files.Position(pos); operator == nil || at.Line != g.Line || at.Column != g.Column {
			continue
		}
		swapped, known := swaps[g.Type][*operator]
		if !known {
			break
		}
		line = strings.TrimRight(strings.Split(source, "\n")[g.Line-1], "\r")
		line = line[:g.Column-1] + swapped.String() + line[g.Column-1+len(operator.String()):]
		*operator = swapped
		var text strings.Builder
		err := printer.Fprint(&text, files, file)
		return text.String(), line, err
	}
	return "", "", errors.New("there is no operator here for " + g.Type)
}

func operatorOf(node ast.Node) (*token.Token, token.Pos) {
	switch n := node.(type) {
	case *ast.BinaryExpr:
		return &n.Op, n.OpPos
	case *ast.UnaryExpr:
		return &n.Op, n.OpPos
	case *ast.AssignStmt:
		return &n.Tok, n.TokPos
	case *ast.IncDecStmt:
		return &n.Tok, n.TokPos
	case *ast.BranchStmt:
		return &n.Tok, n.TokPos
	}
	return nil, token.NoPos
}
