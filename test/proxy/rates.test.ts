import { expect, onTestFinished, test, vi } from 'vitest';
import { rateSettings } from '../../gateway/config/rate-schema.ts';
import { OverLimit, Rates } from '../../gateway/proxy/rates.ts';
import { memoryCounts } from '../../gateway/store/counts/counts.ts';

test('with shared counts, calls that never overlap are not refused at any moment of a window', async () => {
  vi.useFakeTimers({ toFake: ['Date', 'performance', 'setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const counts = Object.assign(memoryCounts(), { isShared: true });
  const limit = new Rates(rateSettings({ concurrent: 2, tenants: {} }), counts).of(undefined);
  const enter = () => limit({ caller: { issuer: 'local', subject: 'acme' } }, { tenant: 'acme' }, {}, false);

  for (let ms = 0; ms < 130_000; ms += 50) {
    const calls = [await enter(), await enter()];
    await expect(enter()).rejects.toBeInstanceOf(OverLimit);
    for (const call of calls) call.leave();
    vi.advanceTimersByTime(50);
  }
});
