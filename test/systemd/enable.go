package systemd

import "github.com/blackwatch-dev/blackwatch/test/harness"

// Enable is systemctl enable, for a unit with an [Install] section.
func (m *Manager) Enable(name string) {
	m.t.Helper()
	_, _, err := m.conn.EnableUnitFilesContext(m.t.Context(), []string{name}, false, false)
	harness.Must(m.t, err)
	harness.Must(m.t, m.conn.ReloadContext(m.t.Context()))
}

// Disable is systemctl disable.
func (m *Manager) Disable(name string) {
	m.t.Helper()
	_, err := m.conn.DisableUnitFilesContext(m.t.Context(), []string{name}, false)
	harness.Must(m.t, err)
	harness.Must(m.t, m.conn.ReloadContext(m.t.Context()))
}
