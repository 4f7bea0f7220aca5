import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox } from '@e2b/desktop'
import { blue, create, eventually, inspect, previewLink, sh, startDevServer, visitor } from './computer.js'

test('the desktop', async (t) => {
  const desktop = await create(t, Sandbox, 'desktop', { resolution: [1024, 768] })
  const page = await (await visitor(t)).newPage()
  const title = async () => desktop.getWindowTitle(await desktop.getCurrentWindowId())
  assert.deepEqual(await desktop.getScreenSize(), { width: 1024, height: 768 })

  await t.test('types into a terminal', async () => {
    // The SDK waits only for Xfce's processes, and a window that opens before theirs can lose the focus.
    await eventually(() => sh(desktop, 'xdotool search --onlyvisible --class xfdesktop && xdotool search --onlyvisible --class xfce4-panel'))
    await desktop.launch('xfce4-terminal')
    await eventually(async () => assert.match(await title(), /Terminal/))
    await desktop.write("echo 'a b' >typed")
    await desktop.press('enter')
    await eventually(async () => assert.equal(await desktop.files.read('typed'), 'a b\n'))
    assert.deepEqual((await inspect(page, 'terminal.png', await desktop.screenshot(), 0, 0)).size, [1024, 768])
  })

  await t.test('opens a page, and clicks in it', async () => {
    await startDevServer(desktop)
    await desktop.open('http://localhost:8000/')
    await eventually(async () => assert.match(await title(), /^Dev server/))
    // Its timeout would end the browser.
    assert.deepEqual((await desktop.commands.list()).filter(({ args }) => /xdg-open/.test(args)), [])
    await eventually(async () => assert.deepEqual((await inspect(page, 'desktop.png', await desktop.screenshot(), 500, 550)).colour, blue))
    await desktop.leftClick(500, 550) // the field loses the focus, so this is lost
    assert.deepEqual(await desktop.getCursorPosition(), { x: 500, y: 550 })
    await desktop.write('lost')
    await desktop.leftClick(150, 300)
    await desktop.write('Ada')
    await eventually(async () => assert.match(await title(), /^Typed Ada/))
  })

  await t.test('streams through noVNC', async () => {
    await desktop.stream.start({ requireAuth: true })
    const url = new URL(desktop.stream.getUrl({ authKey: desktop.stream.getAuthKey() }))
    assert.equal((await fetch(url)).status, 403)
    // The VNC server behind it takes WebSockets too, and has no password unless the caller asks for one.
    const greeting = (headers) => new Promise((resolve) => Object.assign(new WebSocket(`wss://${desktop.getHost(5900)}/`, { protocols: 'binary', headers: { Origin: url.origin, ...headers } }), {
      onmessage: ({ data, target }) => { resolve(data.text()); target.close() }, onerror: () => resolve('refused'),
    }))
    await eventually(async () => assert.match(await greeting({ 'E2B-Traffic-Access-Token': desktop.trafficAccessToken }), /^RFB /))
    assert.equal(await greeting(), 'refused')
    await page.goto(await previewLink(desktop, { port: 6080, path: url.pathname + url.search }))
    const colour = () => page.locator('#noVNC_container canvas').evaluate((canvas) => [...canvas.getContext('2d').getImageData(500, 600, 1, 1).data.slice(0, 3)])
    await eventually(async () => assert.ok((await colour()).every((value, i) => Math.abs(value - blue[i]) < 8))) // the stream is lossy
    await page.locator('#noVNC_container canvas').press('x')
    await eventually(async () => assert.match(await title(), /^Typed Adax/))
    await inspect(page, 'novnc.png', await page.screenshot(), 0, 0)
    // The stop finds x11vnc waiting for X, as it often is on a busy host.
    await sh(desktop, 'pkill -STOP Xvfb; sleep 1')
    await desktop.stream.stop()
    await sh(desktop, 'pkill -CONT Xvfb')
    await eventually(async () => assert.equal(await sh(desktop, 'netstat -tln | grep -cE ":(5900|6080) " || true'), '0'))
  })
})
