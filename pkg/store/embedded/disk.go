package embedded

import "github.com/kurir-mq/kurir/pkg/model"

// Disk measures the space on the store's disk.
func (s *Store) Disk() (model.Disk, error) { return s.folder.disk() }

func (f folder) disk() (model.Disk, error) {
	usage, err := f.fs.GetDiskUsage(f.dir)
	return model.Disk{Free: usage.AvailBytes, Total: usage.TotalBytes, Reserve: min(diskReserve, usage.TotalBytes/8)}, err
}
