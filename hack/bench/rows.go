package main

import (
	"slices"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

// A row is one job, done by each contender. The first is the yardstick.
type row struct {
	name, title string
	cuda        bool
	image       fixture.Image
	network     network
	contenders  []contender
	targets     []target
}

// A network says what lies between a contender and the registry. The zero value
// is plain loopback, with no proxy to compete for the cores.
type network struct {
	limits        faultproxy.Faults
	twoRegistries bool
}

const megabyte = 1_000_000

func rows() []row {
	return slices.Concat(
		torchRows("cpu", "CPU torch", fixture.Torch(), false),
		torchRows("cuda", "CUDA torch", fixture.CUDA(), true),
		mirrorRows(),
		engineRows(),
		diffRows(),
		siteRows(),
		wheelRows(),
		[]row{
			venvRow(),
			rulesRow(),
			syncRow(),
			coldRow("tiny", "A tiny image", fixture.Tiny()),
			coldRow("layers", "100 layers", fixture.Layers(100), timesFasterThanPeers(cold(), 4)),
			coldRow("files", "500,000 small files", fixture.Files(500_000), timesFasterThanPeers(cold(), 4)),
			growthRow("bytes", fixture.Megabytes(100), fixture.Megabytes(1000)),
			growthRow("files", fixture.Files(50_000), fixture.Files(500_000)),
			growthRow("layers", fixture.Layers(10), fixture.Layers(100)),
			{
				name: "dir", title: "A conda environment on disk",
				contenders: []contender{applyDir()},
				targets:    []target{secondsUnder(applyDir(), 1)},
			},
		},
	)
}

func torchRows(name, title string, img fixture.Image, cuda bool) []row {
	plain := coldRow(name, title, img)
	plain.contenders = slices.Concat(plain.contenders, []contender{stoppingEarly(craneExport()), stoppingEarly(igzipPipe()), portable(), library()}, known())
	plain.targets = []target{
		timesFasterThanPeers(cold(), 6), timesFasterThanPeers(portable(), 4), timesFasterThanPeers(knownApply(), 70),
		timeAgainst(cold(), igzipPipe(), 1), secondsUnder(manyRules(), 2),
		timeAgainst(knownRevert(), knownApply(), 1), timeAgainst(knownDiff(), knownApply(), 1), timeAgainst(knownList(), knownApply(), 1),
	}
	for _, c := range known() {
		plain.targets = append(plain.targets, readsNoLayer(c))
	}
	if cuda {
		for _, c := range known()[1:] {
			plain.targets = append(plain.targets, timesFasterThanPeers(c, 50))
		}
		plain.targets = append(plain.targets, megabytesUnder(cold(), 256), cachePercentUnder(cold(), 3))
	}

	all := []row{
		plain,
		{
			name: name + "-zstd", title: title + ", zstd", image: img.Zstd(),
			contenders: append(coldAndPeers(), zstdPipe()),
			targets:    []target{timesFasterThanPeers(cold(), 2)},
		},
		{
			name: name + "-50mbs", title: title + ", each connection held to 50 MB/s", image: img,
			network:    network{limits: faultproxy.Faults{ConnRate: 50 * megabyte}},
			contenders: append(coldAndPeers(), igzipPipe(), library()),
			targets:    []target{timesFasterThanPeers(cold(), 3), timesFasterThanPeers(library(), 3)},
		},
		{
			name: name + "-copy", title: title + ", between two registries at 100 MB/s", image: img,
			network:    network{limits: faultproxy.Faults{TotalRate: 100 * megabyte}, twoRegistries: true},
			contenders: []contender{cold(), craneCopy()},
			targets:    []target{timeAgainst(cold(), craneCopy(), 1.25)},
		},
	}
	for i := range all {
		all[i].cuda = cuda
	}
	return all
}

func coldRow(name, title string, img fixture.Image, targets ...target) row {
	return row{name: name, title: title, image: img, contenders: append(coldAndPeers(), igzipPipe()), targets: targets}
}

func venvRow() row {
	r := coldRow("venv", "A venv in 23 layers", fixture.Venv(), timesFasterThanPeers(cold(), 4), megabytesUnder(cold(), 256))
	r.contenders = slices.Concat(r.contenders, known(), []contender{knownEdit(), knownCacheInfo()})
	return r
}

func coldAndPeers() []contender { return append([]contender{cold()}, peers()...) }

func growthRow(what string, small, large fixture.Image) row {
	first, second := cold().on(small), cold().on(large)
	return row{
		name: "growth-" + what, title: "Ten times the " + what,
		contenders: []contender{first, second},
		targets:    []target{timeAgainst(second, first, 10)},
	}
}
