// Checks a Sayso export and receipt with Go's own transparency-log packages.
// Usage: verify KEY EXPORT RECEIPT
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func open(signed []byte) tlog.Tree {
	verifier := must(note.NewVerifier(os.Args[1]))
	lines := strings.Split(must(note.Open(signed, note.VerifierList(verifier))).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

func main() {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return
	})
	text := must(os.ReadFile(filepath.Join(os.Args[2], "entries.jsonl")))
	lines := bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))
	for index, line := range lines {
		stored = append(stored, must(tlog.StoredHashes(int64(index), line, reader))...)
	}
	tree := open(must(os.ReadFile(filepath.Join(os.Args[2], "checkpoint"))))
	if tree.N != int64(len(lines)) || tree.Hash != must(tlog.TreeHash(tree.N, reader)) {
		log.Fatal("the entries are not the checkpoint's tree")
	}

	var receipt struct{ Entries []struct{ Entry, Proof string } }
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[3])), &receipt))
	for _, item := range receipt.Entries {
		top, signed, _ := strings.Cut(item.Proof, "\n\n")
		parts := strings.Split(top, "\n")
		if parts[0] != "c2sp.org/tlog-proof@v1" {
			log.Fatal("no tlog-proof")
		}
		var proof tlog.RecordProof
		for _, hash := range parts[2:] {
			proof = append(proof, must(tlog.ParseHash(hash)))
		}
		within := open([]byte(signed))
		index := must(strconv.ParseInt(strings.TrimPrefix(parts[1], "index "), 10, 64))
		must(0, tlog.CheckRecord(proof, within.N, within.Hash, index, tlog.RecordHash([]byte(item.Entry))))
		must(0, tlog.CheckTree(must(tlog.ProveTree(tree.N, within.N, reader)), tree.N, tree.Hash, within.N, within.Hash))
	}
	fmt.Println(len(lines), len(receipt.Entries))
}
