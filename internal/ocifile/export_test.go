package ocifile

// Most tests are outside the package, since they go through package store.

const (
	ScratchPrefix     = scratchPrefix
	StagePrefix       = stagePrefix
	LayoutVersion     = ociLayoutVersion
	IndexFile         = ociIndexFile
	MaxArchivePath    = maxArchivePath
	MaxArchiveEntries = maxArchiveEntries
	MaxFileImages     = maxFileImages
	MaxJSONFileSize   = maxJSONFileSize
)

type DockerItem = dockerItem

var (
	BlobFileName = blobFileName
	TarHeader    = tarHeader
)
